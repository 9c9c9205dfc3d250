"""Ways to send a small problem down the routes that only a large one would take."""

from unittest.mock import patch

from bgpath._solver.screening import cost_model


def always_screening():
    """A context within which a working set takes in only the variables that the strong rule names."""
    return patch.object(cost_model, "_PER_VARIABLE", float("inf"))
