"""Which estimator, window and constraint to use for a portfolio, and what estimation error costs."""

import lazy_loader

# The exports are listed in __init__.pyi and load on first use, so that `mcalloc --help` need not wait for JAX.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
