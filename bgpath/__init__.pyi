from .archive import load as load
from .designs import prepare as prepare
from .designs.plink import Plink as Plink
from .errors import ConvergenceWarning as ConvergenceWarning
from .errors import InputError as InputError
from .errors import NullModelWarning as NullModelWarning
from .families.base import Family as Family
from .families.baseline import Baseline as Baseline
from .families.binomial import Binomial as Binomial
from .families.cox import Cox as Cox
from .families.gaussian import Gaussian as Gaussian
from .families.multinomial import Multinomial as Multinomial
from .families.poisson import Poisson as Poisson
from .fitting import fit as fit
from .fitting import fit_path as fit_path
from .fitting import lambda_max as lambda_max
from .penalties import L1 as L1
from .penalties import Arctan as Arctan
from .penalties import Composed as Composed
from .penalties import ElasticNet as ElasticNet
from .penalties import Hyperbolic as Hyperbolic
from .penalties import L1PlusLp as L1PlusLp
from .penalties import LogCosh as LogCosh
from .penalties import Logistic as Logistic
from .penalties import MaxLinear as MaxLinear
from .penalties import Penalty as Penalty
from .penalties import Separable as Separable
from .penalties import SortedL1 as SortedL1
from .penalties import SparseGroup as SparseGroup
from .penalties import WeightedL1 as WeightedL1
from .results import Path as Path
from .results import Solution as Solution
from .simulation import simulate as simulate

__version__: str
__all__: list[str]
