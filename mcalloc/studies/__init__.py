"""Host functions: they check pandas or NumPy input, run the engine, and give labelled results."""
