"""Tells vigil that pytest began, how each test went, and that it came to its end."""

import json
import os
import sys
import tempfile
from typing import Any


def _open_record() -> "int | None":
    # A pytest that a test runs, or one of xdist's workers, is no part of the check's own record.
    folder = os.environ.pop("VIGIL_RECORDS", None)
    if not folder or not os.access(folder, os.W_OK):
        return None
    return tempfile.mkstemp(dir=folder, suffix=".jsonl")[0]


# Tests may replace any of these.
_write, _dumps, _record = os.write, json.dumps, _open_record()
_configs: "list[Any]" = []


def _note(**line: object) -> None:
    if _record is not None:
        _write(_record, (_dumps(line) + "\n").encode())


class _Recorder:
    cut_short = False

    def pytest_collectreport(self, report: Any) -> None:
        if report.failed:
            _note(test=report.nodeid, outcome="unloadable")
        elif report.skipped:
            _note(test=report.nodeid, outcome="skipped")

    def pytest_runtest_logreport(self, report: Any) -> None:
        # A subtest reports under its parent's name, and the parent reports too.
        is_result = report.when == "call" and not hasattr(report, "context")
        if is_result or report.failed or report.outcome == "rerun" or report.skipped and report.when == "setup":
            _note(test=report.nodeid, outcome=report.outcome)

    def pytest_keyboard_interrupt(self, excinfo: Any) -> None:
        # `pytest.exit()` ends a session early, with any status that it likes.
        self.cut_short = excinfo.typename == "Exit"

    def pytest_internalerror(self) -> None:
        # This is how it ends when nobody reads its output any more.
        self.cut_short = True

    def pytest_unconfigure(self) -> None:
        if not self.cut_short:
            _note(end=True)


def pytest_configure(config: Any) -> None:
    if not _configs:
        _configs.append(config)
        config.pluginmanager.register(_Recorder())


if not {"--version", "-V"} & set(sys.argv):
    _note(runner="pytest")
