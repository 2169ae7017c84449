"""A pytest plugin that shows each failure when it happens: a whole run can take an hour."""


def pytest_runtest_logreport(report):
    if report.failed:
        print(f"\n{report.longreprtext}", flush=True)
