"""The client and server that give a script its environment. STB_TEST_PYTHON picks its Python."""

import os
import sys
import textwrap
from multiprocessing import AuthenticationError
from multiprocessing.connection import Client
from pathlib import Path

import gymnasium
import numpy as np
import pytest

from stb_training.learners import client, server
from stb_training.learners.server import ENV_ID, CouldNotRunError, run_command


class Counter(gymnasium.Env):
    """Shows the sum of its actions and a random number. It terminates at a sum of 5."""

    observation_space = gymnasium.spaces.Box(0, np.inf, (2,))

    def __init__(self, log, action_space):
        self.record, self.action_space = lambda action: log.append(action), action_space

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.total = 0
        return [0, self.np_random.random()], {"action_mask": [1, 1, 0]}

    def step(self, action):
        self.record(action)
        self.total += np.sum(action)
        observation = [self.total, self.np_random.random()]
        return observation, 0.5, self.total >= 5, self.total == 3, {"action_mask": [0, 1, 1]}


@pytest.fixture
def serve(tmp_path):
    def serve(code, action_space=gymnasium.spaces.Discrete(3), imports="gymnasium", **keywords):  # noqa: B008
        script = tmp_path / "script.py"
        head = f"import sys, copy, pickle, numpy as np, {imports} as gym\nID = {ENV_ID!r}\n"
        script.write_text(head + textwrap.dedent(code))
        defaults = {"steps": 1000, "seed": 0, "timeout": 120, "should_stop": lambda steps: False}
        python = os.environ.get("STB_TEST_PYTHON", sys.executable)
        serve.log = []
        return run_command(
            [python, str(script)], lambda: Counter(serve.log, action_space), **defaults | keywords
        )

    return serve


def test_it_behaves_like_a_registered_environment(serve):
    run = serve(
        """
        from gymnasium.utils.env_checker import check_env
        gym.register("Own-v0", entry_point="no.such:Module")
        for name in ID, "CartPole-v1", "Own-v0":
            assert name in gym.envs.registry and gym.spec(name).reward_threshold > 1000
            env = gym.make(name, render_mode="rgb_array", sutton_barto_reward=True)
            assert env.spec.id == name and env.spec.max_episode_steps == 77
            assert env.reset(seed=np.int64(1).item())[1]["action_mask"].tolist() == [1, 1, 0]
            assert env.render().ndim == 3
        assert gym.make("Acrobot-v1").observation_space.shape == (6,)
        outcomes = [env.step(action) for action in (np.int64(1), np.array([2]), 2, 1)]
        assert [each[0][0] for each in outcomes] == [1, 3, 5, 5]
        assert [each[1:4] for each in outcomes] == [
            (0.5, False, False), (0.5, False, True), (0.5, True, False), (0, True, False)
        ]
        assert env.unwrapped.action_masks().tolist() == [False, True, True]
        check_env(gym.make(ID).unwrapped, skip_render_check=True)
        assert not any(name.startswith(("stb_env", "stb_training")) for name in sys.modules)
        """,
        replace=["CartPole-v1", "Own-v0"],
        max_episode_steps=77,
    )
    assert (run.ending, run.status) == ("finished", 0), run.output
    assert serve.log[:3] == [1, 2, 2]


def test_copies_and_workers_go_on_from_the_state_that_they_were_given(serve):
    run = serve("""
        import multiprocessing

        def work(env, go, results):
            go.wait()
            results.put((env.step(2)[0].tolist(), gym.make(ID).reset(seed=1)[0].tolist()))

        if __name__ == "__main__":
            for method in {"fork", "spawn"} & set(multiprocessing.get_all_start_methods()):
                env = gym.make(ID).unwrapped
                first = env.reset(seed=1)[0].tolist()
                env.step(1)
                context = multiprocessing.get_context(method)
                go, results = context.Event(), context.Queue()
                twin, stored = copy.deepcopy(env), pickle.dumps(env)
                context.Process(target=work, args=(env, go, results)).start()
                expected = env.step(2)[0].tolist()
                go.set()
                assert results.get(timeout=100) == (expected, first)
                for each in twin, pickle.loads(stored), pickle.loads(stored):
                    assert each.step(2)[0].tolist() == expected
    """)
    assert run.status == 0, run.output


def test_it_stops_at_an_exact_step_and_each_run_has_episodes_of_its_own(serve):
    code = """
        envs = [gym.make(ID) for _ in range(3)]
        print(*(env.reset(seed=seed)[0][1] for env, seed in zip(envs, [1, None, None])))
        while True:
            envs[0].step(np.array([0.25, -7]))
    """
    box = gymnasium.spaces.Box(-1, 1, (2,))
    runs = [serve(code, box, seed=seed, should_stop=lambda n: n == 9) for seed in (0, 0, 1)]
    assert {(run.ending, run.steps) for run in runs} == {("stopped", 9)}
    assert np.array_equal(serve.log, [[0.25, -7]] * 9)
    first, again, other = (run.output.splitlines()[0].split() for run in runs)
    assert first == again and len({*first, *other}) == 6


def test_gym_before_0_26_gets_four_values(serve, tmp_path):
    (tmp_path / "gym.py").write_text(
        "import sys, types\n"
        "from gymnasium import Env, spaces\n"
        "__version__ = '0.21.0'\n"
        "specs = {'CartPole-v1': None}\n"
        "def register(id, entry_point, **rest): assert id not in specs; specs[id] = entry_point\n"
        "def make(id): module, name = specs[id].split(':'); "
        "return getattr(sys.modules[module], name)()\n"
        "registry = types.SimpleNamespace(env_specs=specs)\n"
        "envs = registration = sys.modules[__name__]\n"
    )
    code = """
        env = gym.make("CartPole-v1")
        starts = [env.seed(3) and env.reset()[1], env.reset()[1], env.reset(seed=3)[1]]
        assert starts[0] == starts[2] != starts[1]
        assert not env.step(1)[2]
        _, reward, done, info = env.step(2)
        assert done and info["TimeLimit.truncated"]
    """
    run = serve(code, imports="gym", replace=["CartPole-v1"])
    assert run.status == 0 and run.has_four_values, run.output


@pytest.mark.parametrize(
    ("steps", "last_line", "outcome"),
    [
        (0, "", "Does it make the id in {env}"),
        (1, "a, b, c, d = env.step(0)", "too many values"),
        (500, "import no_such_library", "no_such_library"),
        (250, "np.no_such_function()", "no_such_function"),
        (500, "np.no_such_function()", ("crashed", "exited with status 1 after 500 steps")),
        (500, "env.step(3)", ("crashed", "exited with status 1 after 500 steps")),
        (990, "import no_such_library", ("finished", "exited with status 1 after 990 steps")),
    ],
)
def test_a_script_that_cannot_run_is_told_from_one_that_crashes(serve, steps, last_line, outcome):
    code = f"env = gym.make(ID); env.reset()\nfor _ in range({steps}): env.step(0)\n{last_line}"
    if isinstance(outcome, str):
        with pytest.raises(CouldNotRunError, match="could not be run") as error:
            serve(code)
        assert outcome in str(error.value)
    else:
        run = serve(code)
        assert (run.ending, run.describe()) == outcome


def test_an_error_in_the_environment_is_raised_to_the_caller(serve):
    with pytest.raises(ZeroDivisionError):
        serve("env = gym.make(ID); env.reset(); env.step(0)", should_stop=lambda steps: 1 / 0)


def test_an_existing_sitecustomize_runs_and_the_users_files_are_reported(
    serve, tmp_path, monkeypatch
):
    (library := tmp_path / "library").mkdir()
    (library / "sitecustomize.py").write_text("VALUE = 7")
    (library / "helper.py").write_text("")
    (tmp_path / "settings.txt").write_text("1")
    monkeypatch.setenv("PYTHONPATH", str(library))
    monkeypatch.chdir(tmp_path)
    code = """
        import helper, sitecustomize
        assert sitecustomize.VALUE == 7
        open("log.txt", "w").write(open("settings.txt").read())
        open("log.txt").read()
        env = gym.make(ID); env.reset(); env.step(0)
    """
    for _ in "compiled", "cached":
        opened = []
        assert serve(code, on_read=lambda *file: opened.append(file)).status == 0  # noqa: B023
        own = [(Path(path).name, is_written) for path, is_written in opened if ".pyc" not in path]
        names = "script.py", "settings.txt", "helper.py", "sitecustomize.py"
        assert {(name, False) for name in names} | {("log.txt", True)} <= set(own)


def test_only_a_client_with_the_key_is_served(tmp_path_factory):
    folder = tmp_path_factory.mktemp("s")
    with server._Server(folder, gymnasium.Env, 0, bool, None) as listening:
        assert isinstance(listening.address, str)  # not a host and a port
        with pytest.raises(AuthenticationError):
            Client(listening.address, authkey=b"wrong")
        Client(listening.address, authkey=listening.key).close()


def test_the_client_is_python_3_8_and_imports_nothing_of_ours():
    import ast

    tree = ast.parse(Path(client.__file__).read_text("utf-8"), feature_version=(3, 8))
    modules = {node.module for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)}
    modules |= {node.names[0].name for node in ast.walk(tree) if isinstance(node, ast.Import)}
    assert {name.split(".")[0] for name in modules} - sys.stdlib_module_names == {"numpy"}
