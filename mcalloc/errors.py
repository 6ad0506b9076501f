"""The errors that mcalloc raises on purpose. Each message names the cause and the remedy."""


class McallocError(ValueError):
    """The base of every error below."""


class InputError(McallocError):
    """An argument or a file cannot be used as given."""


class EstimationError(McallocError):
    """The input is well formed, but the method has no answer for it."""
