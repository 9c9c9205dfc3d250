"""X with each group of columns replaced by an orthonormal basis of its span.

The group lasso on those bases penalises the root mean square of each group's contribution to the linear predictor,
whatever columns stand for it (Simon and Tibshirani, 2012, Statistica Sinica 22, 983).

One pass over X finds a small matrix for each group: see `survey`, which uses `disjoint` or `gram_schmidt`.
Together they are a `recoding`. The `design` applies them to the columns that the solver asks for, and to no others.
"""
