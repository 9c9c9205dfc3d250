"""Start-stop Cox models. Their paths on a wide and a tall input are among the workloads."""

import numpy as np

import bgpath as bg

from .cohorts import cohort
from .workloads import gaussian_design


class _Cohort:
    number, repeat, rounds, warmup_time = 1, (3, 10, 5.0), 1, 0

    def draw(self, n):
        rng = np.random.default_rng(0)
        self.X = gaussian_design(rng, n, 30)
        columns, self.subjects = cohort(rng, self.X, 5)
        self.y = bg.Surv(*columns.T)


class Rows(_Cohort):
    """Ten times the rows should cost about ten times the time."""

    params, param_names = ([20_000, 200_000], [0, 700]), ("rows", "spread of the offset")

    def setup(self, n, spread):
        self.draw(n)
        self.offset = spread * (self.y.start > np.median(self.y.start))
        self.time_path()

    def time_path(self, *_):
        bg.fit_path(self.X, self.y, family="cox", offset=self.offset, n_lambdas=12, progress=False)


class BySubject(_Cohort):
    params, param_names = bg.Cox.metrics, ("metric",)

    def setup(self, metric):
        self.draw(20_000)
        self.time_cross_validation(metric)

    def time_cross_validation(self, metric):
        bg.cross_validate(self.X, self.y, family="cox", groups=self.subjects, metric=metric, progress=False)
