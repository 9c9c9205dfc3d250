"""Least squares from sums of products alone.

If R'R holds the sums, the rows of R pose the same problem as the rows that were summed. So they are fitted as any X is,
by the one solver. In order:

| Module | Step |
|---|---|
| `arguments` | Check the arguments, and match them by name |
| `correlations` | Scale the sums to correlations, in independent blocks |
| `cholesky`, `root` | Factor them, or say how they contradict each other |
| `digits`, `repair` | If their rounding explains that, move them to sums that some rows have |
| `fit` | Fit the path, and give it the true number of rows and an intercept |
| `gaps`, `conditioning` | Widen its gaps by what rounding in the sums and in R could hide |
"""
