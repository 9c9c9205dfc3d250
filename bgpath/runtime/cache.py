"""The on-disk cache of compiled kernels.

Numba's own cache stamps only the file that defines a kernel, so an edit to a callee would leave stale code
behind. This one lives in a folder named after every kernel source, locks its writes, and is optional.
"""

from __future__ import annotations

import hashlib
import logging
import os
import pickle
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
import platformdirs
from numba.core import caching

_PACKAGE = Path(__file__).resolve().parent.parent
_logger = logging.getLogger("bgpath")


def _fingerprint() -> str:
    digest = hashlib.sha256(f"{numba.__version__} {numba.config.BOUNDSCHECK}".encode())
    for path in sorted(_PACKAGE.rglob("*.py")):
        source = path.read_bytes()
        if path.parent.name == "runtime" or b"runtime.jit" in source:
            digest.update(source)
    return digest.hexdigest()[:16]


@cache
def folder() -> Path:
    """Where this version's kernels are kept."""
    root = os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("bgpath")
    return Path(root) / f"bgpath-{_fingerprint()}"


@cache
def _announce_compiling() -> None:
    try:
        folder().mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder()).close()
    except OSError:
        _logger.warning(
            "bgpath: cannot write to %s, so every process compiles afresh. Set NUMBA_CACHE_DIR to a writable folder.",
            folder(),
        )
    else:
        _logger.warning("bgpath: compiling once for this machine; later runs start at once.")


class _Locator(caching.UserProvidedCacheLocator):
    def get_cache_path(self) -> str:
        return str(folder())

    def get_source_stamp(self) -> str:
        return folder().name

    @classmethod
    def from_function(cls, function: Callable[..., Any], file: str) -> _Locator:
        return cls(function, file)


class _Format(caching.CompileResultCacheImpl):
    _locator_classes = (_Locator,)


class KernelCache(caching.FunctionCache):
    """One kernel's entries. A folder that cannot be read or written only costs time."""

    _impl_class = _Format

    def load_overload(self, signature: Any, context: Any) -> Any:
        with suppress(OSError):
            try:
                if (compiled := super().load_overload(signature, context)) is not None:
                    return compiled
            except (EOFError, pickle.UnpicklingError):  # cut short, as by a full disk
                self.flush()
        _announce_compiling()
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        from filelock import FileLock

        # Without the lock, two processes can give one file name to two signatures.
        with suppress(OSError), FileLock(folder() / "lock", timeout=60):
            super().save_overload(signature, compiled)
