"""Cohorts with a known truth, shared by the demo, the tests and the benchmarks."""
