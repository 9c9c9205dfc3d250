"""Users' data files, one format to a module. Each module's `read` returns a `DataFile`."""

from __future__ import annotations

from importlib import import_module
from pathlib import Path

from bgpath._common.files import FileName, parts_of
from bgpath.cli.readers import plink
from bgpath.cli.readers.data_file import DataFile
from bgpath.cli.readers.layout import Layout
from bgpath.cli.readers.text import plain_name
from bgpath.designs.filesets.names import is_plink
from bgpath.errors import InputError

_MODULES = {
    "csv": "delimited",
    "parquet": "parquet",
    "npy": "npy",
    "npz": "npz",
    "svmlight": "svmlight",
    "mtx": "matrix_market",
}
_SYNONYMS = {"pq": "parquet", "svm": "svmlight", "libsvm": "svmlight", "mm": "mtx"}
_ADVICE = dict.fromkeys(
    ("xlsx", "xls", "ods", "rds", "rdata", "pkl", "pickle", "h5", "h5ad", "nc", "zip", "zst"), "save it as CSV"
)
_ADVICE |= dict.fromkeys(("vcf", "bgen", "ped"), "convert it with plink --make-bed")
_ADVICE |= dict.fromkeys(("bim", "fam"), "name the .bed file")
_ADVICE |= dict.fromkeys(("pvar", "psam"), "name the .pgen file")


def _format(file: Path, layout: Layout) -> str:
    """By its extension. Text files go by many, or by none."""
    if is_plink(file, None):
        return "bed"
    if file.is_dir():
        return "parquet"
    suffix = plain_name(file).suffix.lower()[1:]
    if suffix in _ADVICE:
        raise InputError(f"{file}: bgpath does not read .{suffix} files; {_ADVICE[suffix]}")
    if (name := _SYNONYMS.get(suffix, suffix)) in _MODULES:
        return name
    from bgpath.cli.readers.svmlight import resembles

    return "svmlight" if resembles(file, layout) else "csv"


def is_delimited(file: Path, layout: Layout) -> bool:
    return (layout.format or _format(file, layout)) == "csv"


def read(file: FileName, layout: Layout = Layout()) -> DataFile:  # noqa: B008
    file = Path(file)
    if is_plink(file, layout.format):  # it may be a prefix or a pattern
        return plink.read(file, layout)
    if layout.more_files:
        raise InputError(f"only PLINK sets can be given several at a time, and {file} is not one")
    if layout.plink:
        raise InputError(f"--{layout.plink[0][0]} is for PLINK sets, and {file} is not one")
    if not all(part.stat().st_size for part in parts_of(file)):
        raise InputError(f"{file} is empty")
    table: DataFile = import_module(f"{__name__}.{_MODULES[layout.format or _format(file, layout)]}").read(file, layout)
    if not (table.height and table.width) and not table.extras:
        raise InputError(f"{file} has no {'columns' if table.height else 'rows'} of data")
    return table
