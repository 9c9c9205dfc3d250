from .choice import fit_at_theory_lambda as fit_at_theory_lambda
from .choice import theory_lambda as theory_lambda
from .design import DesignBounds as DesignBounds
from .design import design_bounds as design_bounds
from .inequalities import Bounds as Bounds
from .inequalities import bounds as bounds
from .kkt import KKTReport as KKTReport
from .kkt import Violations as Violations
from .kkt import kkt_report as kkt_report
from .noise import estimate_sigma as estimate_sigma
from .restricted import KappaInterval as KappaInterval
from .restricted import kappa_interval as kappa_interval
from .spectrum import phi_max as phi_max

__all__: list[str]
