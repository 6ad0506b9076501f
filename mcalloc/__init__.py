"""Which estimator, window and constraint to use for a portfolio, and what estimation error costs."""

import time

import lazy_loader

# Source files that change after this may differ from the code that runs, which the cache of kernels must know.
_IMPORTED_AT = time.time()

# The exports are listed in __init__.pyi and load on first use, so that `mcalloc --help` need not wait for JAX.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
