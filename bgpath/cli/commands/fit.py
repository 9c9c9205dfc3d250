"""Fit a regularisation path, or a single model, to a data file.

Examples:
  bgpath fit wine.csv --target quality --out fit.npz
  bgpath fit genes.tsv --transpose --response patients.csv --target relapse --family binomial
  bgpath fit cohort.bed --response height.txt --missing mean --max-features 1000
  bgpath fit counts.mtx --response cells.csv --target age --checkpoint so-far.npz
  bgpath fit covariances.csv --gram covariance --n 1599 --target quality
"""

from functools import partial

from bgpath.cli import training

configure = partial(training.configure, verb="fit")
run = training.run
