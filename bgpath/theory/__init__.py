"""What can be promised of a fit: error bounds, the lambda they choose, and a check of anyone's coefficients.

Equation numbers are those of A. Argyriou, "A Study of Convex Regularizers for Sparse Recovery and Feature
Selection". docs/theory.md restates each one, and says where bgpath corrects the paper.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
