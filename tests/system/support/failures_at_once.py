"""A pytest plugin for long passes: it prints each failure when it happens."""

import sys


def pytest_runtest_logreport(report):
    if report.failed:
        print(f"\n{report.nodeid} failed:\n{report.longreprtext}", file=sys.__stdout__, flush=True)
