"""The pytest plugin that reports each test, and lets no failure or broken file end the run."""

from __future__ import annotations

import os
import unittest
from typing import Any

import _pytest.python
import _pytest.reports
import _pytest.runner
import pytest
from pawl_report import INSIDE, Parts, Writer, is_in, relative, repeat, selection

_NO_TESTS = 5
_PARTS = Parts(
    [
        *(pytest, _pytest.runner, _pytest.runner.CallInfo, _pytest.python.Function),
        *(_pytest.reports.BaseReport, _pytest.reports.TestReport, unittest.TestCase),
    ]
)


def pytest_configure(config: Any) -> None:
    is_worker = hasattr(config, "workerinput")
    if is_worker or INSIDE not in os.environ:
        config.option.maxfail = 0
        config.option.stepwise = config.option.stepwise_skip = config.option.stepwise_reset = False
        config.option.continue_on_collection_errors = True
        if (only := selection()) is not None:
            config.pluginmanager.register(Selector(config, only))
    if not is_worker and INSIDE not in os.environ:
        config.pluginmanager.register(Reporter(config))
    if not getattr(config.option, "numprocesses", None):
        # A pytest that a test starts may have another PYTHONPATH, and not find this plugin.
        options = os.environ.pop("PYTEST_ADDOPTS", "").replace(" -p pawl_pytest", "")
        os.environ.update({"PYTEST_ADDOPTS": options} if options else {})


def id_of(config: Any, node_id: str) -> str:
    """pytest's own id, but from the top of the project, wherever its root folder is."""
    path, separator, name = node_id.partition("::")
    whole = os.path.join(str(config.rootdir), path)
    return relative(whole) + "/" * os.path.isdir(whole) + separator + name


class Selector:
    """Runs only some of the tests."""

    def __init__(self, config: Any, only: set[str]) -> None:
        self._config = config
        self._only = only
        self._files = {test.partition("::")[0] for test in only}

    @pytest.hookimpl(hookwrapper=True)
    def pytest_make_collect_report(self, collector: Any) -> Any:
        is_file = isinstance(collector, pytest.File) and not isinstance(collector, pytest.Package)
        if is_file and id_of(self._config, collector.nodeid) not in self._files:
            collector.collect = list
        yield

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[Any]) -> None:
        items[:] = [item for item in items if is_in(id_of(self._config, item.nodeid), self._only)]

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: Any) -> None:
        def run() -> None:
            for item, following in zip(session.items, [*session.items[1:], None]):  # noqa: B905
                item.config.hook.pytest_runtest_protocol(item=item, nextitem=following)

        if session.items and not hasattr(self._config, "workerinput"):
            repeat(run)

    def pytest_sessionfinish(self, session: Any) -> None:
        if session.exitstatus == _NO_TESTS:  # The check's next command may have them.
            session.exitstatus = 0


class Reporter:
    """Writes the report."""

    def __init__(self, config: Any) -> None:
        self._config = config
        self._writer = Writer("pytest")
        self._phases: dict[str, list[Any]] = {}

    def pytest_collectreport(self, report: Any) -> None:
        if report.failed:
            self._add(report.nodeid, status="failed", unloaded=True, message=_message(report))

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self._add(nodeid, status="running")

    def pytest_runtest_logreport(self, report: Any) -> None:
        self._phases.setdefault(report.nodeid, []).append(report)

    def pytest_runtest_logfinish(self, nodeid: str) -> None:
        phases = self._phases.pop(nodeid, [])
        failed = [one for one in phases if one.failed]
        ran = any(one.when == "call" and one.passed for one in phases)
        self._add(
            nodeid,
            status="failed" if failed else "passed" if ran else "skipped",
            message=_message(failed[0]) if failed else "",
            seconds=sum(one.duration for one in phases),
        )

    def pytest_unconfigure(self) -> None:
        _PARTS.report_patches(self._writer)

    def _add(self, node_id: str, **event: object) -> None:
        test = id_of(self._config, node_id)
        self._writer.add(id=test, path=test.partition("::")[0], **event)


def _message(report: Any) -> str:
    crash = getattr(report.longrepr, "reprcrash", None)
    return str(crash.message)[:1000] if crash else str(report.longrepr)[-1000:]
