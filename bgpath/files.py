"""Writing a file whole or not at all, and reading NumPy archives without trusting them."""

from __future__ import annotations

import os
import secrets
import shutil
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import numpy as np

from bgpath.errors import InputError

FileName = str | os.PathLike[str]


@contextmanager
def atomic(file: FileName) -> Iterator[IO[bytes]]:
    """A binary stream that becomes `file` if the block finishes. Otherwise any older file stays as it was."""
    target = Path(file).resolve()
    if target.exists() and not target.is_file():
        raise InputError(f"cannot write {file}: it is not a regular file")
    draft = target.with_name(f".bgpath-{secrets.token_hex(8)}.part")
    try:
        with draft.open("xb") as stream:
            with suppress(FileNotFoundError):
                shutil.copymode(target, draft)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(target)
    except OSError as error:
        raise type(error)(error.errno, error.strerror, os.fspath(file)) from None
    finally:
        draft.unlink(missing_ok=True)


def read_npz(file: FileName) -> dict[str, Any]:
    """Every array of an .npz file. Nothing is unpickled."""
    with open(file, "rb") as stream:
        if not zipfile.is_zipfile(stream):
            raise InputError(f"{file} is not an .npz archive, or is cut short")
        stream.seek(0)
        try:
            return dict(np.load(stream, allow_pickle=False))
        except MemoryError as error:
            raise InputError(f"{file} declares more data than memory can hold: {error}") from None
        except Exception as error:  # damage surfaces as almost any error, from zipfile, zlib or NumPy's parser
            raise InputError(f"{file} cannot be read: {error}") from None
