"""Benchmarks. `make bench` runs them all; `make bench ARGS=overhead` runs one."""
