"""Reading saved results."""

from __future__ import annotations

from typing import Any

from bgpath._common.files import FileName
from bgpath._results.saved import SavedCheckpoint, read_saved


def load(file: FileName) -> Any:
    """Read a result that its `save` method wrote. Nothing in the file is executed.

    Parameters
    ----------
    file : str or path

    Returns
    -------
    Path, Solution, CrossValidation or Stability
        A checkpoint gives its `Path` so far.
    """
    saved = read_saved(file)
    return saved.latest if isinstance(saved, SavedCheckpoint) else saved
