"""Each kind of model, through each entry: graded as it truly plays, or refused by name."""

import os
import pickle
from pathlib import Path

import gymnasium as gym
import minari
import numpy as np
import pytest
import torch
from gymnasium import wrappers
from sb3_contrib import MaskablePPO
from stable_baselines3 import DQN
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecEnvWrapper, VecNormalize

import model_kinds
from helpers import Z, assert_agrees, linear_policy, vector_returns
from model_kinds import (
    EXACT,
    FLAGS,
    GAME,
    KINDS,
    UNREADABLE,
    UNSTEADY,
    by_hand,
    plain,
    reloaded,
    trained,
)
from stb_env import (
    Evaluator,
    Game,
    StbError,
    as_policy,
    evaluate,
    exploitability,
    ground_truth,
    head_to_head,
    overestimation,
    solve,
)
from stb_env.wrappers import MaskInObservation
from stb_training import benchmark, dataset

NINE = "ShutTheBox-v0"


def in_an_environment(player):
    return vector_returns(
        lambda _, masks: masks.argmax(axis=1), GAME.id, 50, opponents=player, **GAME.keywords()
    ).tolist()


def recorded(player):
    made = dataset(player, GAME, episodes=5, opponents="random", progress=False)
    return [
        made["value"],
        *np.concatenate([e.actions for e in minari.load_dataset(made["dataset_id"])]),
    ]


EXACT_ENTRIES = {
    "evaluate": lambda player: evaluate(player, GAME).value,
    "opponent": lambda player: evaluate("random", GAME, opponents=player).value,
    "head to head": lambda player: head_to_head(player, "random", GAME).value,
    "head to head, opposite": lambda player: head_to_head("random", player, GAME).value,
    "exploitability": lambda player: exploitability(player, GAME),
    "ground truth": lambda player: ground_truth(player, GAME, deterministic=True).value,
}
PLAYING_ENTRIES = {
    "estimate": lambda player: evaluate(player, GAME, episodes=20).value,
    "environment": in_an_environment,
    "dataset": recorded,
}
ENTRIES = EXACT_ENTRIES | PLAYING_ENTRIES


@pytest.fixture(autouse=True)
def minari_root(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))


def names(*groups):
    return [kind.__name__ for group in groups for kind in group]


@pytest.mark.parametrize(
    "entry", [e if e == "evaluate" else pytest.param(e, marks=pytest.mark.slow) for e in ENTRIES]
)
@pytest.mark.parametrize("kind", names(EXACT))
def test_a_model_is_graded_as_it_plays(kind, entry):
    model, truth = KINDS[kind]()
    assert ENTRIES[entry](model) == pytest.approx(ENTRIES[entry](truth), abs=1e-12)


@pytest.mark.parametrize(
    ("kind", "entry"),
    [
        *((kind, entry) for kind in names(UNREADABLE) for entry in ENTRIES),
        *((kind, entry) for kind in names(UNSTEADY) for entry in EXACT_ENTRIES),
    ],
)
def test_a_model_is_refused_by_name(kind, entry):
    model, cause = KINDS[kind]()
    with pytest.raises(StbError, match=cause) as refusal:
        ENTRIES[entry](model)
    assert "a copy failed" not in str(refusal.value)


@pytest.mark.parametrize("kind", KINDS)
def test_a_model_by_name_in_the_command(kind, stb):
    _, truth = KINDS[kind]()
    for line in (f"evaluate {FLAGS} --json", f"play {FLAGS} --seed 0 --json --agent"):
        finished = stb(line, f"model_kinds:model_{kind}")
        if kind in names(EXACT):
            same = stb(line, f"model_kinds:truth_{kind}").json
            key = "returns" if "play" in line else "value"
            assert finished.json[key] == same[key]
        elif kind in names(UNSTEADY) and "play" in line:
            assert len(finished.json["returns"]) == 2
        else:
            finished.assert_refused(truth)


@pytest.mark.slow
def test_a_benchmark_grades_what_an_algorithm_returns(tmp_path, monkeypatch):
    monkeypatch.chdir(Path(__file__).parents[1] / "support")
    game = {"env": GAME.id, **GAME.keywords(), "steps": 8, "seat": 0}
    algorithms = {kind: f"model_kinds:trains_{kind}" for kind in KINDS}
    suite = {"algorithms": algorithms, "seeds": 1, "games": {"match": game}}
    summary = benchmark(suite, out=tmp_path / "out", workers=1, progress=False)
    values = {run["algorithm"]: run["value"] for run in summary["runs"]}
    errors = {failure["algorithm"]: failure["error"] for failure in summary["failures"]}
    for kind, make in KINDS.items():
        if kind in names(EXACT):
            assert values[kind] == pytest.approx(evaluate(make()[1], GAME).value), kind
        else:
            assert make()[1] in errors[kind]


def test_the_hand_written_truth_depends_on_the_preprocessing():
    for kind in (
        model_kinds.vec_normalize,
        model_kinds.normalize_observation,
        model_kinds.pure_wrappers,
    ):
        model, truth = kind()
        assert abs(evaluate(truth, GAME).value - evaluate(by_hand(model), GAME).value) > 1e-3


def test_statistics_are_left_untouched_and_may_come_in_any_form(tmp_path):
    model, truth = model_kinds.vec_normalize()
    live = model.get_env()
    before, value = pickle.dumps(live), evaluate(truth, GAME).value
    live.save(tmp_path / "live.pkl")
    loaded = VecNormalize.load(tmp_path / "live.pkl", DummyVecEnv([plain]))
    assert evaluate(reloaded(model), loaded, opponents="optimal").value == value
    for statistics in (live, loaded, tmp_path / "live.pkl"):
        assert evaluate(reloaded(model), GAME, statistics=statistics).value == value
    assert pickle.dumps(live) == before and live.training

    inner = wrappers.NormalizeObservation(plain())
    model = trained(inner)
    count, value = inner.obs_rms.count, evaluate(model).value
    np.savez(tmp_path / "rms.npz", mean=inner.obs_rms.mean, var=inner.obs_rms.var)
    (tmp_path / "rms.pkl").write_bytes(pickle.dumps(inner.obs_rms))
    for statistics in (inner, inner.obs_rms, tmp_path / "rms.npz", str(tmp_path / "rms.pkl")):
        assert evaluate(reloaded(model), GAME, statistics=statistics).value == value
    assert inner.obs_rms.count == count and inner.update_running_mean
    with pytest.raises(StbError, match="cannot occur"):
        evaluate(reloaded(model), wrappers.NormalizeObservation(plain()))
    with pytest.raises(StbError, match="the statistics have shape"):
        evaluate(lambda _, masks: masks.argmax(axis=1), NINE, statistics=inner)


def test_a_statistics_file_runs_no_code(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "sprung"),)

    for content, cause in [
        (pickle.dumps(Trap()), "is not a VecNormalize"),
        (b"\x80", "cannot read"),
    ]:
        (tmp_path / "file.pkl").write_bytes(content)
        with pytest.raises(StbError, match=cause):
            evaluate(lambda _, masks: masks.argmax(axis=1), statistics=tmp_path / "file.pkl")
    assert not (tmp_path / "sprung").exists()


def test_a_model_put_on_a_plain_environment_still_needs_its_statistics(tmp_path):
    model_kinds.vec_normalize()[0].save(tmp_path / "model")
    model = MaskablePPO.load(tmp_path / "model", plain())
    with pytest.raises(StbError, match="trained under VecNormalize"):
        evaluate(model)
    assert evaluate(model, statistics=False).value == evaluate(by_hand(model), GAME).value


def test_overestimation_reads_statistics_rewards_and_quantiles():
    env = VecNormalize(DummyVecEnv([plain]))
    model = DQN("MlpPolicy", env, buffer_size=100, seed=0).learn(40)
    scale, unit = model_kinds.standardised(env.obs_rms), np.sqrt(env.ret_rms.var + 1e-8)

    def truth(observations, masks):
        return model.q_net(torch.tensor(scale(observations).clip(-10, 10)).float()) * unit

    assert overestimation(model).mean == pytest.approx(overestimation(truth, GAME).mean, abs=1e-6)
    with pytest.raises(StbError, match="statistics="):
        overestimation(reloaded(model), GAME)
    model, _ = KINDS["quantiles"]()
    means = overestimation(lambda o, m: model.quantile_net(torch.tensor(o)).mean(dim=1), GAME)
    assert overestimation(model) == means
    with pytest.raises(StbError, match="needs an agent with Q-values"):
        overestimation(KINDS["same_masks"]()[0])


@pytest.mark.parametrize(
    "game", [Game(tiles=6), Game("ShutTheBoxLevels-v0", tiles=4, levels=3)], ids=str
)
def test_a_model_of_dense_rewards_is_held_against_dense_returns(game):
    env = gym.make(game.id, **game.keywords(), dense_reward=True, illegal="nearest")
    model = DQN("MlpPolicy", env, gamma=1, seed=0).learn(200)
    truth = ground_truth(model, game, deterministic=True, dense_reward=True)
    believed = as_policy(model).q_values(truth.observations, truth.masks)
    greedy = ground_truth(lambda o, m: believed[truth.index(o)].argmax(1), env)
    weights = greedy.visits * ~greedy.masks[:, 0]
    excess = np.average(believed.max(1) - greedy.optimal_values, weights=weights)
    for form in (model, as_policy(reloaded(model), env)):
        assert ground_truth(form, deterministic=True).value == truth.value
        assert overestimation(form).mean == pytest.approx(excess)
    plain_env = gym.make(game.id, **game.keywords(), illegal="nearest")
    plain = ground_truth(model, plain_env, deterministic=True)
    assert plain.value == pytest.approx(evaluate(model).value) and plain.value < 0 < truth.value


class EndsEarly(gym.Wrapper):
    def reset(self, **keywords):
        self.steps = 0
        return self.env.reset(**keywords)

    def step(self, action):
        observation, reward, terminated, truncated, info = self.env.step(action)
        self.steps += 1
        return observation, reward, terminated or self.steps == 6, truncated, info


def test_an_environment_that_is_not_the_game_is_refused_until_a_game_is_named():
    mixed = DummyVecEnv([lambda: gym.make(NINE), lambda: gym.make(NINE, objective="shut")])
    for env, cause in [
        (EndsEarly(gym.make(NINE)), "EndsEarly changes the length"),
        (mixed, "mixes"),
    ]:
        model = trained(env)
        for arguments in ((model,), ("random", env)):
            with pytest.raises(StbError, match=cause):
                evaluate(*arguments)
        assert evaluate(model, NINE).value == evaluate(by_hand(model)).value


def test_vector_wrappers_are_applied_or_refused():
    policy, vector = linear_policy(gym.make(NINE)), wrappers.vector
    expected = evaluate(lambda o, m: policy(2 * o - 1, m)).value
    for envs in (
        vector.RescaleObservation(gym.make_vec(NINE, 3), np.float32(-1), np.float32(1)),
        vector.TransformObservation(gym.make_vec(NINE, 3, "sync"), lambda o: 2 * o - 1),
    ):
        assert evaluate(policy, vector.RecordEpisodeStatistics(envs)).value == expected
    with pytest.raises(StbError, match="TransformObservation changes observations"):
        evaluate(
            policy, vector.TransformObservation(gym.make_vec(NINE, 3), lambda o: o - o.mean(0))
        )
    with pytest.raises(StbError, match="TimeAwareObservation changes observations"):
        evaluate(policy, wrappers.TimeAwareObservation(gym.make(NINE, max_episode_steps=20)))


class CountsEpisodes(VecEnvWrapper):
    episodes = 0

    def reset(self):
        return self.venv.reset()

    def step_wait(self):
        outcome = self.venv.step_wait()
        self.episodes += outcome[2].sum()
        return outcome


def test_a_users_sb3_wrapper_that_only_watches_is_graded_through_and_left_alone():
    env = CountsEpisodes(VecNormalize(CountsEpisodes(make_vec_env(NINE, 2))))
    model = model_kinds.trained(env)
    before = env.episodes, env.venv.venv.episodes, env.obs_rms.count
    scale = model_kinds.standardised(env.obs_rms)
    truth = by_hand(model, lambda observations: scale(observations).clip(-10, 10))
    assert evaluate(model).value == pytest.approx(evaluate(truth).value)
    assert (env.episodes, env.venv.venv.episodes, env.obs_rms.count) == before


@pytest.mark.slow
def test_wrappers_in_other_processes_need_an_environment_in_this_one():
    def wrap(env):
        return wrappers.TransformObservation(env, lambda o: 1 - o, env.observation_space)

    spawn = {"vec_env_cls": SubprocVecEnv, "vec_env_kwargs": {"start_method": "spawn"}}
    rules = {"objective": "shut"}
    env = make_vec_env(f"stb_env:{NINE}", wrapper_class=wrap, env_kwargs=rules, **spawn)
    model = trained(env)
    with pytest.raises(StbError, match=r"TransformObservation cannot be tested.*in this process"):
        evaluate(model)
    here = wrap(gym.make(NINE, **rules))
    assert evaluate(model, here) == evaluate(by_hand(model, lambda o: 1 - o), **rules)
    with pytest.raises(StbError, match="cannot occur"):
        evaluate(model, here.unwrapped)
    env.close()
    with pytest.raises(StbError, match="does not record its game"):
        evaluate(model)


def test_the_game_and_its_seating_are_read_from_other_processes():
    envs = gym.make_vec(GAME.id, 2, "async", **GAME.keywords(), seat=1, opponents="random")
    assert evaluate("random", envs) == evaluate("random", GAME, seat=1, opponents="random")
    assert Game(envs) == GAME
    envs.close()


def test_a_reloaded_model_needs_the_wrappers_that_shaped_its_observations():
    through = MaskablePPO("MultiInputPolicy", MaskInObservation(gym.make(NINE)), seed=0)
    with pytest.raises(StbError, match="wrapped environment as the game"):
        evaluate(reloaded(through), NINE)
    assert evaluate(reloaded(through), through.get_env()) == evaluate(through)


@pytest.mark.parametrize("seed", range(20))
def test_one_coin_a_call_is_always_found(seed):
    with pytest.raises(StbError, match="episodes=N"):
        evaluate(model_kinds.one_coin_a_call(seed)[0], GAME)


def test_repeats_are_in_proportion_to_the_decisions():
    asked = []

    def policy(observations, masks):
        asked.extend(map(bytes, observations))
        return masks.argmax(axis=1)

    evaluate(policy, tiles=5)
    assert len(set(asked)) < len(asked) <= 5 * len(set(asked))


def test_half_precision_is_named():
    def rounded_by_batch(observations, masks):
        weights = masks * (1 + 0.002 * (len(masks) % 3) * (np.arange(masks.shape[1]) % 2))
        return weights / weights.sum(axis=1, keepdims=True)

    def in_bfloat16(observations, masks):
        return torch.tensor(masks / masks.sum(axis=1, keepdims=True)).bfloat16()

    for policy in rounded_by_batch, in_bfloat16:
        with pytest.raises(StbError, match="half-precision rounding"):
            evaluate(policy, tiles=6)


def test_a_model_ties_with_itself():
    model, _ = KINDS["same_masks"]()
    assert head_to_head(model, model, deterministic=False).value == pytest.approx(0, abs=1e-12)
    assert head_to_head(model, model, deterministic=False) != head_to_head(model, model)


def test_a_policy_that_depends_on_its_batch_is_sampled_as_it_plays_alone():
    model, _ = KINDS["standardises_its_batch"]()
    alone = evaluate(lambda o, m: model_kinds.linear(0 * o, m), GAME)
    estimate = evaluate(model, GAME, episodes=300)
    low, high = estimate.interval
    assert not estimate.exact and abs(estimate.regret - alone.regret) < (high - low) / 2 * Z / 1.96


class FirstMoveDiffers:
    """Plays its first legal action once an episode, and its last from then on."""

    def reset(self):
        self.is_first = True

    def __call__(self, observations, masks):
        (legal,), is_first, self.is_first = map(np.flatnonzero, masks), self.is_first, False
        return [legal[0 if is_first else -1]]


def test_a_memory_is_played_honestly():
    def memoryless(observations, masks):
        last = masks.shape[1] - 1 - masks[:, ::-1].argmax(axis=1)
        return np.where(observations[:, :9].all(axis=1), masks.argmax(axis=1), last)

    assert_agrees(Evaluator().returns(FirstMoveDiffers(), 600), evaluate(memoryless).value)

    model, states = KINDS["recurrent"]()[0], []
    predict = model.predict
    model.predict = lambda *a, state, **k: states.append(state) or predict(*a, state=state, **k)
    try:
        estimate = evaluate(model, episodes=10)
    finally:
        del model.predict
    assert not estimate.exact and sum(state is None for state in states) == 10 < len(states)


def test_the_command_loads_a_zip_only_when_allowed(stb):
    model, truth = model_kinds.vec_normalize()
    model.save("model.zip"), model.get_env().save("statistics.pkl")
    stb("evaluate model.zip").assert_refused("pickle", "--allow-pickle")
    stb("evaluate model.zip --allow-pickle").assert_refused("--env")
    command = f"evaluate model.zip --allow-pickle {FLAGS}"
    stb(command).assert_refused("--statistics")
    graded = stb(command, "--statistics", "statistics.pkl", "--json").json
    assert (graded["value"], graded["game"]) == (evaluate(truth, GAME).value, str(GAME))


def test_solve_takes_an_environments_seat_and_refuses_its_imperfect_opponents():
    second = gym.make(GAME.id, **GAME.keywords(), seat=1)
    perfect = solve(GAME)
    assert solve(second).value == Evaluator(second).solution.value == -perfect.value != 0
    assert pickle.loads(pickle.dumps(solve(second))).value == -perfect.value
    with pytest.raises(StbError, match=r"Evaluator\(env\).solution"):
        solve(plain())
    reply = Evaluator(plain()).solution
    assert reply.value == evaluate("optimal", plain()).optimal_value > perfect.value
    assert evaluate(reply.policy, plain()).regret < 1e-12


def test_exploitability_of_a_policy_for_each_seat():
    gains = [
        evaluate("optimal", GAME, opponents=name, seat=seat).optimal_value
        for seat, name in ((1, "random"), (0, "fewest-tiles"))
    ]
    assert exploitability(["random", "fewest-tiles"], GAME) == pytest.approx(np.mean(gains))
    with pytest.raises(StbError, match="a list of two, not 3"):
        exploitability(["random"] * 3, GAME)
