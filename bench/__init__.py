"""Benchmarks of mlbench itself, each beside its peer. See docs/accuracy.md."""
