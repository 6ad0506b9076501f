"""A second implementation in plain NumPy: the oracle of the tests and the baseline of the benchmarks."""
