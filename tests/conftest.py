import json
import os
from typing import NamedTuple

import pytest

# Tests run side by side, and none may open a window.
os.environ.setdefault("OMP_NUM_THREADS", "1")
for name in ("DISPLAY", "WAYLAND_DISPLAY"):
    os.environ.pop(name, None)

collect_ignore = ["integrations"]

QUICK_SEEDS = 3


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A test that is repeated over seeds is quick for the first few, and slow for the others."""
    for item in items:
        if hasattr(item, "callspec") and item.callspec.params.get("seed", 0) >= QUICK_SEEDS:
            item.add_marker(pytest.mark.slow)


class Finished(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)

    def assert_refused(self, *causes):
        assert self.status == 2
        assert self.out == ""
        (line,) = [
            line for line in self.err.splitlines() if "%" not in line and "stb: warning" not in line
        ]
        for cause in causes:
            assert cause in line


@pytest.fixture
def stb(capsys, tmp_path, monkeypatch):
    """Runs the command in this process, in an empty folder."""
    from stb_training.cli import run

    monkeypatch.chdir(tmp_path)

    def call(line, *more):
        status = run([*line.split(), *map(str, more)])
        return Finished(status, *capsys.readouterr())

    return call
