"""Defaults follow the budget; the user's own settings do not."""

import pytest
import yaml

from stb_agents.common.soap import Soap
from stb_env import StbError, evaluate
from stb_training import train
from stb_training.learners.config import SHIPPED, Config, read_config, shipped_names
from stb_training.learners.loop import learner_for

pytestmark = pytest.mark.filterwarnings("error:.*fitted to the budget")

AS_FOR_ONE_ENVIRONMENT = {
    "algorithm": "dqn",
    "policy": "mlp",
    "steps": 20_000,
    "train_freq": 128,
    "gradient_steps": 50,
    "batch_size": 64,
}


@pytest.mark.parametrize("name", shipped_names())
def test_a_shipped_config_has_enough_updates_at_any_budget_and_does_what_it_says(name):
    for steps in (20_000, 77_777, 10**6):
        assert read_config(name, {"steps": steps}).hyperparameters.updates(steps) >= 290
    said, base = {}, name
    while base:
        said = yaml.safe_load(next(SHIPPED.glob(f"*/{base}.yaml")).read_bytes()) | said
        base = said.pop("extends", None)
    assert read_config(name, {}) == Config.from_flat(said)


def test_the_users_settings_win_wherever_they_are_written(tmp_path):
    (tmp_path / "base.yaml").write_text("extends: dqn\nbatch_size: 3000")
    (tmp_path / "mine.yaml").write_text("extends: base.yaml\nlearning_rate: 1e-4\nsteps: 5e4")
    settings = read_config(tmp_path / "mine.yaml", {"learning_starts": 9000}).hyperparameters
    assert (settings.batch_size, settings.learning_rate) == (3000, 1e-4)
    assert (settings.learning_starts, settings.n_envs) == (9000, 128)
    assert read_config(SHIPPED / "ppo" / "ppo.yaml", {"steps": 5e4}) == read_config(
        "ppo", {"steps": 5e4}
    )


def test_a_stored_config_is_not_fitted_again():
    stored = read_config("dqn", {}).flat() | {"steps": 50_000}
    assert Config.from_flat(stored).hyperparameters.n_envs == 4096


def test_what_is_left_out_makes_room_for_what_is_given():
    assert read_config(AS_FOR_ONE_ENVIRONMENT, {}).hyperparameters.n_envs == 1
    ppo = read_config("ppo", {"steps": 200_000, "batch_size": 1024}).hyperparameters
    assert ppo.n_envs * ppo.n_steps == 1024


@pytest.mark.parametrize(
    ("source", "settings", "message"),
    [
        (AS_FOR_ONE_ENVIRONMENT, {"n_envs": 1024}, "n_envs=1024, train_freq=128.* 0 updates"),
        ("ppo", {"steps": 50_000, "batch_size": 4096}, "batch_size=4096, steps=50,000 leaves 24"),
        ("dqn", {"steps": 50_000, "learning_starts": 50_000}, "learning_starts=50000"),
        ("dqn", {"steps": 20_000, "batch_size": 30_000}, "batch_size=30,000 is more than"),
    ],
)
def test_a_clash_with_the_budget_is_named_and_the_settings_stay(source, settings, message):
    with pytest.warns(UserWarning, match=message):
        assert read_config(source, settings).flat().items() >= settings.items()


@pytest.mark.parametrize(
    ("config", "more"), [("ppo", {}), ("ppo", {"batch_size": 10}), ("dqn", {"gradient_steps": 2})]
)
def test_no_update_runs_at_a_rate_of_zero(config, more, monkeypatch):
    rates, step = [], Soap.step
    monkeypatch.setattr(Soap, "step", lambda o: (rates.append(o.param_groups[0]["lr"]), step(o)))
    config = read_config(config, {"steps": 500, "net_arch": [4], **more})
    learner_for(config).learn(500)
    assert min(rates) > 0 and len(rates) == config.hyperparameters.updates(500)


@pytest.mark.slow
@pytest.mark.parametrize("config", ["ppo", "dqn"])
def test_a_short_run_with_the_defaults_gets_close_to_perfect(config):
    learner = learner_for(read_config(config, {"steps": 20_000}))
    learner.learn(20_000)
    assert evaluate(learner.agent).regret < 0.5  # random play has 9.26


def test_a_run_worse_than_the_rule_of_thumb_says_so(tmp_path):
    with pytest.warns(UserWarning, match="worse than the rule of thumb fewest-tiles.*more steps"):
        run = train("qlearning", steps=500, evaluations=1, out=tmp_path / "short")
    assert run.config["n_envs"] == 32 and "rule of thumb" in run.result["hint"]
    assert "hint" not in train("qlearning", tiles=1, steps=50, out=tmp_path / "perfect").result


@pytest.mark.parametrize(
    ("settings", "hint"),
    [
        ({"n_timesteps": 1e5}, "n_timesteps is called steps here"),
        (
            {"total-timesteps": 1e5, "num_envs": 4},
            "is called steps here; num_envs is called n_envs",
        ),
        ({"lr": 3e-4}, "lr is called learning_rate"),
        ({"normalize": True}, "normalize is not a setting here: leave it out"),
        ({"policy": "MlpPolicy"}, "write policy: mlp"),
        ({"learning_rate": "lin_3e-4"}, "write learning_rate: 3e-4 .* to final_learning_rate"),
        ({"clip_range": "lin_0.2"}, "write clip_range: 0.2 .*no schedule"),
    ],
)
def test_settings_from_other_libraries_are_explained_by_their_meaning(settings, hint):
    for head in ({"algorithm": "ppo"}, {}):
        with pytest.raises(StbError, match=hint):
            read_config(head | settings, {})


def test_gradient_steps_of_minus_one_gives_an_update_for_each_step():
    settings = {"steps": 48, "n_envs": 8, "learning_starts": 8, "net_arch": [4]}
    learner = learner_for(read_config("dqn", settings | {"gradient_steps": "-1"}))
    assert learner.learn(48)["n_updates"] == 32  # all but the warm-up and the last rollout
    with pytest.raises(StbError, match="gradient_steps should be at least 1, or -1"):
        read_config("dqn", {"gradient_steps": 0})
