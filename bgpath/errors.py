"""What bgpath raises and warns about."""

import os
import sys
import warnings


class InputError(ValueError):
    """An argument or a file cannot be used. The message names the cause."""


class ConvergenceWarning(UserWarning):
    """Some lambdas did not reach the tolerance. Their gaps say how near they came."""


class NullModelWarning(UserWarning):
    """No column can improve on the null model, so every penalised coefficient is zero."""


class SelectionWarning(UserWarning):
    """A model was chosen, but not quite as asked: no model has k features, say, or a fold had to be left out."""


def warn(warning: Warning) -> None:
    """Warn at the line of the user's program that called bgpath."""
    frame, level = sys._getframe(), 1
    while frame.f_back is not None and frame.f_code.co_filename.startswith(os.path.dirname(__file__)):
        frame, level = frame.f_back, level + 1
    warnings.warn(warning, stacklevel=level)
