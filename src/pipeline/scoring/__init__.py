"""Metrics that equal the benchmarks' own, and the benchmarks' file formats."""
