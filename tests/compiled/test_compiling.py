"""Kernels give the same results uncompiled, and small jobs never wait for the compiler."""

import json
import os
import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest

import stb_env
from helpers import GAMBLING, MATCH, SOLITAIRE
from reference import random_rules
from stb_env.compiled.packed import CONSTANTS, pack, unpack
from stb_env.game.engine import engine_for
from stb_env.utils import jit


def played(game, **keywords):
    envs, seen = gym.make_vec(game, 5, **keywords), []
    observations, info = envs.reset(seed=0)
    for step in range(12):
        actions = info["action_mask"].argmax(axis=1) if step % 5 else np.arange(5)
        observations, rewards, terminated, _, info = envs.step(actions)
        seen.append([part.tolist() for part in (observations, rewards, terminated, info["roll"])])
    return seen


def graded(policy, *game, **rules):
    report = stb_env.evaluate(policy, *game, progress=False, **rules)
    return report.value, report.regret, str(report.mistakes)


def last_legal(observations, masks):
    return masks.shape[1] - 1 - masks[:, ::-1].argmax(axis=1)


def small_jobs():
    return [
        stb_env.solve(progress=False).value,
        graded("fewest-tiles", tiles=7),
        graded(last_legal, tiles=6, one_die="may_low_sum"),
        played("ShutTheBox-v0"),
    ]


def all_kinds_of_job():
    envs = gym.make_vec("ShutTheBox-v0", 3)
    afterstates = stb_env.afterstates(envs.reset(seed=0)[0], envs.action_masks(), envs)
    return [
        *small_jobs(),
        graded("random", tiles=[1, 2, 2, 4], flip="thai", out_of_box=0.2),
        graded("fewest-tiles", SOLITAIRE, tiles=4, limit=6),
        graded("fewest-tiles", MATCH, tiles=3, limit=3),
        graded("fewest-tiles", "ShutTheBoxLevels-v0", tiles=4, levels=2),
        played("ShutTheBoxLevels-v0", autoreset_mode="SameStep", illegal="nearest"),
        played("ShutTheBox24-v0", flip="thai", out_of_box=0.1),
        played(GAMBLING, tiles=3, limit=3, stack=2, seat="random"),
        afterstates.features.tolist(),
    ]


def in_new_process(job, **variables):
    script = f"import json, test_compiling as tests; print(json.dumps(tests.{job.__name__}()))"
    variables["PYTHONPATH"] = os.pathsep.join(sys.path)
    command = [sys.executable, "-W", "error::RuntimeWarning", "-c", script]
    return json.loads(subprocess.check_output(command, env=os.environ | variables))


def compiled_results(job, monkeypatch):
    monkeypatch.setattr(jit, "SMALL_CALL", -1)
    return json.loads(json.dumps(job()))


@pytest.mark.slow
def test_everything_runs_with_the_compiler_off(monkeypatch):
    uncompiled = in_new_process(all_kinds_of_job, NUMBA_DISABLE_JIT="1")
    assert uncompiled == compiled_results(all_kinds_of_job, monkeypatch)


def test_small_jobs_compile_nothing(tmp_path, monkeypatch):
    uncompiled = in_new_process(small_jobs, NUMBA_CACHE_DIR=str(tmp_path))
    assert not list(tmp_path.rglob("*.nbi"))
    assert uncompiled == compiled_results(small_jobs, monkeypatch)


def test_a_kernel_is_compiled_for_a_large_call_or_once_small_ones_add_up(monkeypatch):
    monkeypatch.setattr(jit, "kernel", lambda function: lambda size: "compiled")

    def ways(sizes):
        call = jit.kernel_unless_small(lambda size: size)(lambda size: "plain")
        return [call(size) for size in sizes]

    assert ways([1, jit.SMALL_CALL + 1, 1]) == ["plain", "compiled", "compiled"]
    monkeypatch.setattr(jit, "_UNCOMPILED_SECONDS", 0.01)
    many = ways([1] * 100_000)
    assert (many[0], many[-1]) == ("plain", "compiled")


def test_all_rules_share_a_few_kernels_whose_constants_hold():
    rule_sets = [
        {},
        {"tiles": 12},
        {"game": "ShutTheBoxLevels-v0"},
        {"flip": "thai"},
        *map(random_rules, range(40)),
    ]
    kinds = []
    for rules in rule_sets:
        engine = engine_for(stb_env.Game(**rules))
        kinds.append(pack(engine).ndim - 1)
        tables = unpack(pack(engine))
        assert CONSTANTS[kinds[-1]].items() <= engine.tables._asdict().items()
        assert list(tables.word_fits) == engine.tables.word_fits
    assert kinds[:4] == [0, 0, 1, 2]
    assert set(kinds) == {0, 1, 2, 3}
