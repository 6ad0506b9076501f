"""Timing and checking: what a workload is, and how one is measured."""
