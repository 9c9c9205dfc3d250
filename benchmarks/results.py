"""What is done with a fitted path, on 500 x 50,000: saving, loading, predicting, choosing and drawing."""

import numpy as np
import scipy.sparse as sp

import bgpath as bg

from .workloads import gaussian_design, response


def _fitted(family):
    rng = np.random.default_rng(0)
    X = gaussian_design(rng, 500, 50_000)
    return X, bg.fit_path(X, response(rng, X, 10, family), family=family, lambda_min_ratio=0.1)


class Results:
    params, param_names = ("gaussian", "multinomial", "cox"), ("family",)

    def setup(self, family):
        self.X, self.path = _fitted(family)
        self.sparse = sp.csr_array(self.X * (self.X > 2))
        self.path.save("path.npz")

    def time_save(self, _):
        self.path.save("path.npz")

    def time_load(self, _):
        bg.load("path.npz")

    def time_predict(self, _):
        self.path.predict(self.X)

    def time_predict_sparse(self, _):
        self.path.predict(self.sparse)

    def time_interpolate(self, _):
        self.path.at(self.path.lambdas.mean())

    def time_criterion(self, _):
        self.path.criterion("ebic")

    def time_plot(self, family):
        from matplotlib.figure import Figure

        self.path.plot(Figure().subplots(), of_class=0 if family == "multinomial" else None)


class Survival:
    def setup(self):
        self.X, self.path = _fitted("cox")

    def time_curves(self):
        self.path.survival(self.X, np.linspace(0, 3, 20))
