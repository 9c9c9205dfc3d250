"""The theory's tools on 1000 x 100,000. The theory's lambda should cost less than one path."""

import bgpath as bg
from bgpath import theory

from .paths import laid_out


class Theory:
    number, repeat, rounds, warmup_time = 1, (3, 9, 5.0), 1, 0

    def setup(self):
        self.X, self.y = laid_out("F order", 1000, 100_000)
        self.solution = bg.fit(self.X, self.y, lam="theory")

    def time_one_path(self):
        bg.fit_path(self.X, self.y)

    def time_theory_lambda(self):
        bg.fit(self.X, self.y, lam="theory")

    def time_kkt_report(self):
        theory.kkt_report(self.X, self.y, self.solution)

    def time_phi_max(self):
        theory.phi_max(self.X)

    def time_kappa_interval(self):
        theory.kappa_interval(self.X, 5, 1 + 2**0.5)

    def time_estimate_sigma(self):
        theory.estimate_sigma(self.X, self.y)

    def time_design_bounds(self):
        theory.design_bounds(self.X, bg.L1(), s=5, sigma=0.5)
