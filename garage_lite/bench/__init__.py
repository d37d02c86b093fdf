"""Benchmark suites and sweeps: many runs, spread over cores or a cluster, and their report."""

from garage_lite.bench.jobs import Job, Result
from garage_lite.bench.report import write_report
from garage_lite.bench.space import Range
from garage_lite.bench.suite import Suite, list_suites, load_suite, run_suite
from garage_lite.bench.sweep import Trial, sweep

__all__ = [
    "Job",
    "Range",
    "Result",
    "Suite",
    "Trial",
    "list_suites",
    "load_suite",
    "run_suite",
    "sweep",
    "write_report",
]
