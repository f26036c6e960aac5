"""Stores the files of a release, for test_release.py.

With that release installed, run `python make.py COMMIT`. It writes the folder of that name.
"""

import json
import pickle
import pkgutil
import shutil
import sys
import tempfile
import zipfile
from contextlib import chdir, suppress
from pathlib import Path
from unittest import mock

import gymnasium as gym

import stb_agents
import stb_env
import stb_training
from stb_env.wrappers import DiscreteObservation, ExactRegret, MaskInObservation

RELEASE = sys.argv[1]
IS_FIRST = RELEASE == "09e12ba"
OUT = Path(__file__).resolve().with_name(RELEASE)
RULES = {"tiles": 5, "sides": 3}
TINY = RULES | {"steps": 2000, "evaluations": 4, "n_envs": 16, "progress": False}
NETWORK = TINY | {"batch_size": 32, "net_arch": [8]}
RUNS = {
    "ppo": NETWORK,
    "dqn": NETWORK | {"learning_starts": 64, "buffer_size": 256, "target_update_interval": 64},
    "qlearning": TINY,
}
LATER_RUNS = {
    "levels": {"env": "ShutTheBoxLevels-v0", "levels": 3},
    "match": {"env": "ShutTheBoxMatch-v0", "limit": 10},
}
NEWEST_RUNS = {
    "init": ("dqn", {"init": "runs/dqn"}),
    "expected-dqn": ("dqn", {"backup": "expected"}),
    "expected-ppo": ("ppo", {"backup": "expected", **LATER_RUNS["match"]}),
    "against-a-run": ("dqn", {"opponents": "runs/match", "seat": 1, **LATER_RUNS["match"]}),
}
SUITE = {
    "algorithms": {"qlearning": {"n_envs": 16}, "ppo": {"n_envs": 16, "batch_size": 32}},
    "seeds": 2,
    "games": {"five": RULES | {"kind": "small", "steps": 1000, "evaluations": 2}},
}


def make_runs(runs):
    Grader = pkgutil.resolve_name(
        f"stb_training.{'_grader' if IS_FIRST else '_runs.grader'}:Grader"
    )
    grade = "point" if RELEASE == "b623c52" else "quick"
    regrets, quick = {}, getattr(Grader, grade)
    for name, (config, settings) in runs.items():
        regrets[f"runs/{name}"] = stb_training.train(config, out=f"runs/{name}", **settings).result[
            "regret"
        ]
        calls = iter(range(100))

        def killed(*arguments, calls=calls, **keywords):
            if next(calls) == 3:
                raise KeyboardInterrupt
            return quick(*arguments, **keywords)

        with mock.patch.object(Grader, grade, killed), suppress(KeyboardInterrupt):
            stb_training.train(config, out=f"killed/{name}", **settings)
    return regrets


def make_zips():
    regrets = {}
    for algorithm, settings in (
        (stb_agents.MaskedPPO, {"n_steps": 32}),
        (stb_agents.MaskedDQN, {"buffer_size": 256}),
    ):
        for policy in ("MlpPolicy", "AfterstatePolicy"):
            env = stb_agents.make_vec_env(n_envs=2, seed=0, **RULES)
            model = algorithm(policy, env, seed=0, policy_kwargs={"net_arch": [8]}, **settings)
            path = f"zips/{algorithm.__name__}-{policy}.zip"
            model.learn(256).save(path)
            regrets[path] = stb_env.evaluate(model).regret
    return regrets


def make_later_files():
    """What the first release could not store."""
    from sb3_contrib import MaskablePPO

    regrets = {}
    for name, game in LATER_RUNS.items():
        run = stb_training.train("dqn", out=f"runs/{name}", **RUNS["dqn"] | game)
        regrets[f"runs/{name}"] = run.result["regret"]
    env = gym.make("ShutTheBox-v0", points=[5, 4, 3, 2, 1], **RULES)
    model = MaskablePPO("MlpPolicy", env, n_steps=64, seed=0, policy_kwargs={"net_arch": [8]})
    model.learn(64).save("zips/MaskablePPO.zip")
    regrets["zips/MaskablePPO.zip"] = stb_env.evaluate(model).regret
    summary = stb_training.benchmark(
        "core", out="core", algorithms=["qlearning"], games=["classic"], seeds=1, workers=1
    )
    return regrets, final_scores(summary)


def make_newest_files():
    """What only b623c52 could store, and models that were saved with wrappers."""
    from sb3_contrib import MaskablePPO
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.vec_env import VecNormalize

    runs = {name: (config, RUNS[config] | own) for name, (config, own) in NEWEST_RUNS.items()}
    regrets = make_runs(runs)
    small = {"seed": 0, "n_steps": 32, "policy_kwargs": {"net_arch": [8]}}
    env = VecNormalize(make_vec_env("ShutTheBox-v0", 2, seed=0, env_kwargs=RULES))
    model = MaskablePPO("MlpPolicy", env, **small).learn(128)
    model.save("zips/normalised.zip")
    env.save("zips/normalised.pkl")
    regrets["zips/normalised.zip"] = stb_env.evaluate(model).regret
    env = stb_agents.make_vec_env(n_envs=2, seed=0, points=[5, 4, 3, 2, 1], **RULES)
    model = stb_agents.MaskedPPO("MlpPolicy", env, **small).learn(128)
    model.save("zips/reversed.zip")
    regrets["zips/reversed.zip"] = stb_env.evaluate(model).regret
    return regrets


def final_scores(summary):
    return {row["algorithm"]: row["final"]["iqm"] for row in summary["leaderboard"]}


def make_all():
    Path("zips").mkdir()
    regrets = make_runs({name: (name, RUNS[name]) for name in RUNS}) | make_zips()
    Path("suite.yaml").write_text(json.dumps(SUITE))
    summary = stb_training.benchmark("suite.yaml", out="benchmark", workers=1)
    wrapped = MaskInObservation(
        DiscreteObservation(ExactRegret(gym.make("ShutTheBox-v0", **RULES)))
    )
    Path("spec.json").write_text(wrapped.spec.to_json())
    stb_training.dataset("fewest-tiles", episodes=3, dataset_id="old-v0", out="minari", **RULES)
    facts = {"regrets": regrets, "leaderboard": final_scores(summary)}
    if not IS_FIRST:
        later_regrets, facts["core"] = make_later_files()
        regrets |= later_regrets
    if RELEASE == "b623c52":
        regrets |= make_newest_files()
    return facts


if __name__ == "__main__":
    OUT.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        facts = make_all()
        agents = {name: stb_agents.load(f"runs/{name}") for name in RUNS}
        (OUT / "agents.pkl").write_bytes(pickle.dumps(agents))
        for board in list(Path().rglob("tensorboard")):  # its files are named after the machine
            shutil.rmtree(board)
        with zipfile.ZipFile(OUT / "files.zip", "w", zipfile.ZIP_DEFLATED) as archive:
            for path in sorted(Path().rglob("*")):
                if path.is_file() and path.suffix not in (".png", ".html") and path.name != ".lock":
                    archive.write(path)
    (OUT / "facts.json").write_text(json.dumps(facts, indent=1) + "\n")
