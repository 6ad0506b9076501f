"""Data in: a user's own files and frames, the study's panels, and their download. Needs neither JAX nor Matplotlib."""

import lazy_loader

# The exports load on first use, so that checking a DataFrame does not wait for the file readers.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
