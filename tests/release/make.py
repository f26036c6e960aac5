"""Makes this folder's files. Run it from here, with the release (commit 09e12ba) installed."""

import json
import shutil
import tempfile
import zipfile
from contextlib import chdir, suppress
from pathlib import Path
from unittest import mock

import gymnasium as gym
from surface import public_surface

import stb_agents
import stb_env
import stb_training
from stb_env.wrappers import DiscreteObservation, ExactRegret, MaskInObservation

HERE = Path(__file__).resolve().parent
RULES = {"tiles": 5, "sides": 3}
TINY = RULES | {"steps": 2000, "evaluations": 4, "n_envs": 16, "progress": False}
NETWORK = TINY | {"batch_size": 32, "net_arch": [8]}
RUNS = {
    "ppo": NETWORK,
    "dqn": NETWORK | {"learning_starts": 64, "buffer_size": 256, "target_update_interval": 64},
    "qlearning": TINY,
}
SUITE = {
    "algorithms": {"qlearning": {"n_envs": 16}, "ppo": {"n_envs": 16, "batch_size": 32}},
    "seeds": 2,
    "games": {"five": RULES | {"kind": "small", "steps": 1000, "evaluations": 2}},
}


def make_runs():
    from stb_training._grader import Grader

    regrets, quick = {}, Grader.quick
    for name, settings in RUNS.items():
        regrets[f"runs/{name}"] = stb_training.train(name, out=f"runs/{name}", **settings).result[
            "regret"
        ]
        calls = iter(range(100))

        def killed(*arguments, calls=calls):
            if next(calls) == 3:
                raise KeyboardInterrupt
            return quick(*arguments)

        with mock.patch.object(Grader, "quick", killed), suppress(KeyboardInterrupt):
            stb_training.train(name, out=f"killed/{name}", **settings)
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


def make_all():
    Path("zips").mkdir()
    regrets = make_runs() | make_zips()
    Path("suite.yaml").write_text(json.dumps(SUITE))
    summary = stb_training.benchmark("suite.yaml", out="benchmark", workers=1)
    wrapped = MaskInObservation(
        DiscreteObservation(ExactRegret(gym.make("ShutTheBox-v0", **RULES)))
    )
    Path("spec.json").write_text(wrapped.spec.to_json())
    stb_training.dataset("fewest-tiles", episodes=3, dataset_id="old-v0", out="minari", **RULES)
    finals = {row["algorithm"]: row["final"]["iqm"] for row in summary["leaderboard"]}
    return {"regrets": regrets, "leaderboard": finals}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        facts = make_all()
        for board in list(Path().rglob("tensorboard")):  # its files are named after the machine
            shutil.rmtree(board)
        with zipfile.ZipFile(HERE / "files.zip", "w", zipfile.ZIP_DEFLATED) as archive:
            for path in sorted(Path().rglob("*")):
                if path.is_file() and path.suffix not in (".png", ".html") and path.name != ".lock":
                    archive.write(path)
    for name, values in (("facts", facts), ("surface", public_surface())):
        (HERE / f"{name}.json").write_text(json.dumps(values, indent=1) + "\n")
