"""What bgpath raises and warns about."""


class InputError(ValueError):
    """An argument or a file cannot be used. The message names the cause."""


class ConvergenceWarning(UserWarning):
    """Some lambdas did not reach the tolerance. Their gaps say how near they came."""


class NullModelWarning(UserWarning):
    """No column can improve on the null model, so every penalised coefficient is zero."""
