"""The examples in docstrings run, and the main public functions have one."""

import doctest
import importlib
from pathlib import Path

import pytest

import stb_agents
import stb_env
import stb_training


def modules_with_examples():
    for package in (stb_env, stb_agents, stb_training):
        root = Path(package.__file__).parent
        for path in sorted(root.rglob("*.py")):
            if ">>> " in path.read_text("utf-8"):
                parts = path.relative_to(root.parent).with_suffix("").parts
                if parts[1] == "wrappers":  # their classes name the package as their module
                    parts = parts[:2]
                yield ".".join(parts).removesuffix(".__init__")


@pytest.mark.parametrize("module", sorted(set(modules_with_examples())))
def test_the_examples_run(module, tmp_path_factory, monkeypatch):
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    for test in doctest.DocTestFinder().find(importlib.import_module(module), globs={}):
        monkeypatch.chdir(tmp_path_factory.mktemp("example"))
        runner.run(test)
    assert runner.tries > 0
    assert runner.failures == 0


@pytest.mark.parametrize(
    "function",
    [
        *(stb_env.evaluate, stb_env.exploitability, stb_env.head_to_head, stb_env.as_policy),
        *(stb_env.ground_truth, stb_agents.load, stb_training.train, stb_training.check),
    ],
)
def test_a_main_function_has_an_example(function):
    assert ">>> " in function.__doc__
