"""Saved models and pickled agents name only public paths, and those of releases still load."""

import base64
import json
import pickle
import pickletools
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import stb_agents
from stb_env import evaluate

RELEASES = Path(__file__).parents[1] / "release"


def modules_in(pickled):
    texts = (argument for _, argument, _ in pickletools.genops(pickled))
    return {text for text in texts if isinstance(text, str) and text.startswith("stb_agents")}


@pytest.mark.parametrize("algorithm", [stb_agents.MaskedPPO, stb_agents.MaskedDQN])
def test_a_saved_model_names_only_public_paths(algorithm, tmp_path):
    for policy in algorithm.policy_aliases.values():
        assert modules_in(pickle.dumps(policy)) == {"stb_agents"}
    soap = {"optimizer_class": stb_agents.Soap, "net_arch": [4]}
    model = algorithm("AfterstatePolicy", stb_agents.make_vec_env(), policy_kwargs=soap)
    model.save(tmp_path / "model.zip")
    with zipfile.ZipFile(tmp_path / "model.zip") as archive:
        entries = json.loads(archive.read("data")).values()
    pickles = [entry[":serialized:"] for entry in entries if ":serialized:" in str(entry)]
    assert set().union(*map(modules_in, map(base64.b64decode, pickles))) == {"stb_agents"}


@pytest.mark.parametrize("name", ["ppo", "dqn", "qlearning"])
def test_a_pickled_agent_names_only_public_paths(name):
    assert modules_in(pickle.dumps(stb_agents.load(name))) == {"stb_agents"}


@pytest.mark.parametrize("release", ["09e12ba", "b623c52"])
def test_the_pickled_agents_of_a_release_grade_the_same(release):
    regrets = json.loads((RELEASES / release / "facts.json").read_bytes())["regrets"]
    agents = pickle.loads((RELEASES / release / "agents.pkl").read_bytes())
    assert len(agents) == 3
    for name, agent in agents.items():
        assert evaluate(agent).regret == pytest.approx(regrets[f"runs/{name}"], abs=1e-12)


def test_an_old_path_is_found_before_anything_is_imported():
    code = "import pickle; assert pickle.loads(b'cstb_agents._common.settings\\nTask\\n.')"
    subprocess.run([sys.executable, "-c", code], check=True)
