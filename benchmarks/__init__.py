"""Benchmarks of mcalloc against an independent NumPy reference and against other libraries."""
