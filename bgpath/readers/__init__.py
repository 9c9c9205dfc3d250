"""Users' data files, one format to a module. Each module's `read` returns a `Table`."""

from __future__ import annotations

from importlib import import_module
from pathlib import Path

from bgpath.errors import InputError
from bgpath.files import FileName
from bgpath.readers.table import Layout, Table

_MODULES = {
    "csv": "delimited",
    "parquet": "parquet",
    "npy": "npy",
    "npz": "npz",
    "svmlight": "svmlight",
    "mtx": "matrix_market",
    "bed": "plink",
}
_SYNONYMS = {"pq": "parquet", "svm": "svmlight", "libsvm": "svmlight", "mm": "mtx"}
_ADVICE = dict.fromkeys(("xlsx", "xls", "ods", "rds", "rdata", "pkl", "pickle", "h5", "h5ad", "zip"), "save it as CSV")
_ADVICE |= dict.fromkeys(("vcf", "bgen", "pgen", "ped"), "convert it with plink --make-bed")
_ADVICE |= dict.fromkeys(("bim", "fam"), "name the .bed file")


def _format(file: Path, layout: Layout) -> str:
    """By its extension. Text files go by many, or by none."""
    suffix = Path(file.name.lower().removesuffix(".gz")).suffix[1:]
    if suffix in _ADVICE:
        raise InputError(f"{file}: bgpath does not read .{suffix} files; {_ADVICE[suffix]}")
    if (name := _SYNONYMS.get(suffix, suffix)) in _MODULES:
        return name
    from bgpath.readers.svmlight import resembles

    return "svmlight" if resembles(file, layout) else "csv"


def read(file: FileName, layout: Layout = Layout()) -> Table:  # noqa: B008
    file = Path(file)
    if file.exists() and not file.is_file():
        raise InputError(f"{file} is not a regular file")
    if not file.stat().st_size:
        raise InputError(f"{file} is empty")
    table: Table = import_module(f"{__name__}.{_MODULES[layout.format or _format(file, layout)]}").read(file, layout)
    if 0 in table.matrix.shape and not table.extras:
        raise InputError(f"{file} has no {'columns' if table.matrix.shape[0] else 'rows'} of data")
    return table
