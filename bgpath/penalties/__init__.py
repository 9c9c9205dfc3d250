"""The penalties, one to a file."""

from bgpath.penalties.arctan import Arctan
from bgpath.penalties.base import Penalty
from bgpath.penalties.elastic_net import ElasticNet
from bgpath.penalties.hyperbolic import Hyperbolic
from bgpath.penalties.l1 import L1, WeightedL1
from bgpath.penalties.logcosh import LogCosh
from bgpath.penalties.logistic import Logistic
from bgpath.penalties.separable import Separable

__all__ = ["L1", "Arctan", "ElasticNet", "Hyperbolic", "LogCosh", "Logistic", "Penalty", "Separable", "WeightedL1"]
