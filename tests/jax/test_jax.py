import subprocess
import sys
from collections import Counter, defaultdict
from functools import cache
from pathlib import Path
from typing import Literal
from xml.etree import ElementTree

import jax
import jax.numpy as jnp
import numpy as np
import pgx
import pytest
from pgx.experimental import auto_reset

import stb_env
from helpers import MATCH, Z, assert_agrees, random_legal
from reference import random_rules
from stb_env import Model, StbError
from stb_env.game import play
from stb_env.jax.draws import draw, draw_below
from stb_env.utils.policy_output import nearest_legal

LEVELS = "ShutTheBoxLevels-v0"


@pytest.fixture(scope="module", autouse=True)
def quick_compiling():
    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", False)


def random_play(env, games, steps=10_000):
    """The states from the first on, until all have ended, and the actions between them."""
    step = jax.jit(jax.vmap(env.step))
    generator, actions = np.random.default_rng(0), []

    def keys(first):
        """Plain seeds in a row, the least random that keys can be."""
        return np.column_stack([np.zeros(games), first + np.arange(games)]).astype(np.uint32)

    states = [jax.jit(jax.vmap(env.init))(keys(0))]
    while (
        len(actions) < steps and not np.any([states[-1].terminated, states[-1].truncated], 0).all()
    ):
        actions.append(random_legal(generator, np.asarray(states[-1].legal_action_mask)))
        states.append(step(states[-1], actions[-1], keys(games * len(actions))))
    return jax.tree.map(lambda *each: np.stack(each), *states), np.array(actions)


@cache
def outcomes(model, node):
    """Maps each (next observation, return or None) to its probability."""
    found, waiting = Counter(), {node: 1.0}
    while sum(waiting.values()) > 1e-7:
        rolling, waiting = waiting, Counter()
        for node, mass in rolling.items():
            if node.is_chance:
                for probability, after in model.chance_outcomes(node):
                    waiting[after] += mass * probability
            else:
                reward = model.returns(node)[0] if node.is_terminal else None
                found[model.observation(node).tobytes(), reward] += mass
    return found


def assert_drawn_from(counts, probabilities):
    assert counts.keys() <= probabilities.keys()
    total = counts.total()
    for outcome, probability in probabilities.items():
        assert abs(counts[outcome] - total * probability) <= Z * (total * probability) ** 0.5 + 6


@pytest.mark.parametrize("seed", range(12))
def test_every_transition_is_the_models_and_returns_are_exact_on_average(seed):
    rules = random_rules(seed)
    env, model = stb_env.jax.make(**rules), Model(**rules)
    states, actions = random_play(env, games=2_000)
    seen, masks, rewards = states.observation, states.legal_action_mask, states.rewards[..., 0]
    assert states.terminated[-1].all()

    starts = Counter()
    for (observation, _), probability in outcomes(model, model.start()).items():
        starts[observation] += probability
    assert_drawn_from(Counter(row.tobytes() for row in seen[0]), starts)

    transitions = defaultdict(Counter)
    for step, game in zip(*np.nonzero(~states.terminated[:-1]), strict=True):
        before = seen[step, game].tobytes(), masks[step, game].tobytes(), actions[step, game]
        reward = float(rewards[step + 1, game]) if states.terminated[step + 1, game] else None
        transitions[before][seen[step + 1, game].tobytes(), reward] += 1
    for (observation, mask, action), counts in transitions.items():
        node = model.node_from(np.frombuffer(observation, np.float32))
        legal = [0] if node.is_terminal else model.actions(node)  # stuck at the first roll: a pass
        assert np.flatnonzero(np.frombuffer(mask, bool)).tolist() == legal
        after = node if node.is_terminal else model.successor(node, action)
        assert_drawn_from(counts, outcomes(model, after))

    assert not rewards[~states.terminated].any()
    assert_agrees(rewards.sum(axis=0), stb_env.evaluate("random", **rules).value)


@pytest.mark.slow
@pytest.mark.parametrize(
    "rules",
    [
        {"tiles": 30, "dice": 2, "sides": 50, "flip": "thai", "one_die": "may_always"},
        {"tiles": [*range(1, 16)] * 2, "dice": 3, "out_of_box": 0.1},
        {"tiles": [1, 2, 3, 4, 5, 6, 7, 100], "scoring": "digits"},
    ],
    ids=["thai", "twins", "digits"],
)
def test_the_largest_boxes_fit_32_bits(rules):
    env, model = stb_env.jax.make(**rules), Model(**rules)
    states, actions = random_play(env, games=6, steps=12)
    for step, game in zip(*np.nonzero(~states.terminated[:-1]), strict=True):
        node = model.node_from(states.observation[step, game])
        assert (model.mask(node) == states.legal_action_mask[step, game]).all()
        if step < 3 or states.terminated[step + 1, game]:
            probabilities = outcomes(model, model.successor(node, actions[step, game]))
            reward = dict(probabilities.keys())
            expected = reward[states.observation[step + 1, game].tobytes()] or 0
            assert states.rewards[step + 1, game, 0] == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize(("count", "start"), [(3, 2**31 - 3), (0, 0)])
def test_levels_have_their_points_and_dense_rewards_add_up(count, start):
    env = stb_env.jax.make(LEVELS, levels=count, start_level=start, dense_reward=True)
    states, _ = random_play(env, games=300)
    levels, layout = states.level[0], env.observation_layout
    assert all(level in env.game.levels.drawn for level in levels.tolist())
    assert len(set(levels)) == (count or 300)
    assert_agrees(levels, np.mean([env.game.levels.drawn[0], env.game.levels.drawn[-1]]))
    points = np.array([env.rules_of(level).points for level in levels.tolist()])
    assert (states.observation[..., layout["points"]] == np.float32(points / 20)).all()
    shut = 1 - states.observation[-1][:, layout["tiles"]]
    assert (states.rewards.sum(axis=(0, 2)) == (points * shut).sum(axis=1)).all()


def test_a_large_draw_is_the_integer_part_of_a_64_bit_fraction():
    keys, bound = (
        np.random.default_rng(0).integers(2**32, size=(200, 2), dtype=np.uint32),
        2**31 - 5,
    )
    halves = jax.vmap(lambda key: draw(key, np.arange(2)))(keys).tolist()
    drawn = jax.vmap(lambda key: draw_below(key, 0, bound))(keys).tolist()
    assert drawn == [(high << 32 | low) * bound >> 64 for high, low in halves]


@pytest.mark.slow
def test_pgx_api_test_passes(monkeypatch):
    # It takes only the ids of pgx's own games, and in 2.6.0 its player fails on a single mask.
    theirs = sys.modules[pgx.api_test.__module__]
    monkeypatch.setattr(theirs, "EnvId", Literal["shut_the_box"])
    monkeypatch.setattr(theirs, "act_randomly", lambda _, masks: masks.argmax(axis=-1))
    pgx.api_test(stb_env.jax.make(), num=3)


@pytest.mark.slow
def test_auto_reset_plays_episode_after_episode_under_scan():
    env, keys = stb_env.jax.make(), jax.random.split(jax.random.key(0), (201, 500))

    def play_once(states, keys):
        states = jax.vmap(auto_reset(env.step, env.init))(
            states, states.legal_action_mask.argmax(axis=1), keys
        )
        return states, states

    run = jax.jit(lambda: jax.lax.scan(play_once, jax.vmap(env.init)(keys[0]), keys[1:])[1])
    states = jax.tree.map(np.asarray, run())
    ended = states.terminated
    assert (states.observation[ended][:, :9] == 1).all()
    assert_agrees(states.rewards[ended][:, 0], stb_env.evaluate(lambda _, m: m.argmax(1)).value)


def test_an_illegal_action_forfeits_and_an_ended_game_stays_as_it_is():
    env, key = stb_env.jax.make(), jax.random.key(0)
    step, start = jax.jit(env.step), env.init(key)
    moved = step(start, start.legal_action_mask.argmax(), key)
    for action in (0, -1, env.num_actions, moved.legal_action_mask.argmax() - env.num_actions):
        lost = step(moved, jnp.int32(action), key)
        assert (lost.terminated, lost.rewards[0]) == (True, -45)
    again = step(lost, jnp.int32(3), jax.random.key(1))
    assert jax.tree.all(jax.tree.map(np.array_equal, again, lost.replace(rewards=jnp.zeros(1))))


@pytest.mark.parametrize("flag", ["terminated", "truncated"])
def test_a_flag_set_by_a_wrapper_is_kept(flag):
    env, key = stb_env.jax.make(), jax.random.key(0)
    state = env.init(key).replace(**{flag: jnp.bool_(True)})
    after = env.step(state, state.legal_action_mask.argmax(), key)
    assert (after.terminated, after.truncated) == (state.terminated, state.truncated)
    assert (after.observation == state.observation).all() and after.rewards[0] == 0
    assert after.legal_action_mask.all() == (flag == "terminated")


@pytest.mark.slow
def test_strict_dtype_promotion_gives_the_same_states():
    def last_state():
        env = stb_env.jax.make(LEVELS, out_of_box=0.2, one_die="may_always", illegal="nearest")
        state = env.init(jax.random.key(0))
        return jax.jit(auto_reset(env.step, env.init))(state, 1, jax.random.key(1))

    with jax.numpy_dtype_promotion("strict"):
        strict = last_state()
    assert jax.tree.all(jax.tree.map(np.array_equal, strict, last_state()))


def test_nearest_plays_the_nearest_legal_action():
    env, plain, key = stb_env.jax.make(illegal="nearest"), stb_env.jax.make(), jax.random.key(2)
    state, every = env.init(key), np.arange(len(env.moves))
    nearest = nearest_legal(every, np.tile(state.legal_action_mask, (len(every), 1)))
    ours = jax.jit(jax.vmap(env.step, (None, 0, None)))(state, every, key)
    theirs = jax.jit(jax.vmap(plain.step, (None, 0, None)))(state, nearest, key)
    assert len(set(nearest)) > 1
    assert (ours.observation == theirs.observation).all()


def test_endless_void_rolls_truncate(monkeypatch):
    monkeypatch.setattr(play, "TRUNCATE_AFTER_VOIDS", 3)
    states, _ = random_play(stb_env.jax.make(out_of_box=0.9), games=50)
    assert states.truncated[-1].sum() > 40
    assert (states.truncated[-1] != states.terminated[-1]).all()


def test_a_state_draws_itself(tmp_path):
    states = jax.vmap(stb_env.jax.make().init)(jax.random.split(jax.random.key(0), 2))
    text = "".join(ElementTree.fromstring(states.to_svg()).itertext())
    assert text.count("| 1 | 2 | 3 |") == text.count("Score 45") == 2
    pgx.save_svg(states, tmp_path / "states.svg")
    assert (tmp_path / "states.svg").read_text() == states.to_svg()


@pytest.mark.parametrize(
    ("keywords", "cause"),
    [
        ({"game": MATCH}, "one turn only; make ShutTheBoxMatch-v0"),
        ({"tiles": 31}, "at most 30 tiles, not 31"),
        ({"illegal": "raise"}, "no illegal='raise'"),
        ({"render_mode": "ansi"}, "no render_mode"),
        ({"tile": 9}, "tiles"),
    ],
)
def test_what_is_not_covered_is_refused_by_name(keywords, cause):
    with pytest.raises(StbError, match=cause):
        stb_env.jax.make(**keywords)


def test_a_step_without_a_key_or_with_a_batch_is_refused():
    env, key = stb_env.jax.make(), jax.random.key(0)
    state = jax.jit(env.init)(key)
    with pytest.raises(StbError, match="needs a key"):
        env.step(state, 1)
    with pytest.raises(StbError, match=r"use jax\.vmap"):
        env.step(state, jnp.ones(2, int), key)


def test_jax_loads_only_for_an_environment():
    script = "import sys; from stb_env import *; jax.make; sys.exit('jax' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


@pytest.mark.slow
def test_the_example_learns_with_every_seed():
    example = Path(__file__).parents[2] / "examples" / "train_jax.py"
    said = subprocess.check_output([sys.executable, example, "--steps", "20000"], text=True)
    regrets = [float(line.split()[-1]) for line in said.splitlines()]
    assert len(set(regrets)) == 9
    assert max(regrets) < stb_env.evaluate("random").regret / 2
