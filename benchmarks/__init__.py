"""Benchmarks beside their baselines. `python -m benchmarks --help` lists them."""
