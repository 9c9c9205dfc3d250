"""Designs whose constants are known, and the standardised matrix in plain NumPy."""

import numpy as np
from scipy.linalg import hadamard


def standardised(X, intercept=True):
    X = X - X.mean(axis=0) * intercept
    return X / np.sqrt(np.mean(X**2, axis=0))


def spikes_and_waves(n):
    """n x 2n: two orthogonal bases, whose columns have correlation 1 / sqrt(n) across them. Use no intercept."""
    return np.hstack((np.sqrt(n) * np.eye(n), hadamard(n)))
