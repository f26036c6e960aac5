"""Times every feature through each interface that users call, to find the slow ones.

It prints interfaces.md. Words given as arguments pick the tables whose titles contain them.
"""

import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import stb_env
from first_call import COMMAND, processor_seconds
from replays import (
    GAMBLING,
    MATCH,
    NINE,
    ROUNDS,
    Timer,
    random_legal,
    replay_timer,
    single_timer,
    vector_timer,
)
from stb_env.utils import jit
from timing import header, medians, rate, row, seconds

BIG, LEVELS = "ShutTheBox24-v0", "ShutTheBoxLevels-v0"
BINARY, CONTINUOUS = "ShutTheBoxBinary-v0", "ShutTheBoxContinuous-v0"


def last_legal(observations: np.ndarray, masks: np.ndarray) -> Any:
    return masks.shape[1] - 1 - masks[:, ::-1].argmax(axis=1)


GAMES: dict[str, dict[str, Any]] = {
    "classic": {},
    "3 tiles, one die": {"tiles": 3, "dice": 1},
    "15 tiles, 3 dice": {"tiles": 15, "dice": 3},
    "24 tiles": {"game": BIG},
    "52 cards": {"tiles": [*range(1, 14)] * 4},
    "`dense_reward=True`": {"dense_reward": True},
    "three house rules": {"flip": "thai", "one_die": "may_low_sum", "out_of_box": 0.05},
    "levels": {"game": LEVELS},
    "binary": {"game": BINARY},
    "binary, 24 tiles": {"game": BINARY, "tiles": 24, "dice": 4},
    "continuous": {"game": CONTINUOUS},
    "continuous, 24 tiles": {"game": CONTINUOUS, "tiles": 24, "dice": 4},
    "match": {"game": MATCH},
    "match, a function as the opponent": {"game": MATCH, "opponents": last_legal},
    "match with a choice of dice": {"game": MATCH, "limit": 30, "one_die": "may_always"},
    "Rounds, 3 players, one round": {
        "game": ROUNDS,
        "players": 3,
        "rounds": 1,
        "opponents": "optimal",
    },
    "gambling, three different opponents": {
        "game": GAMBLING,
        "players": 4,
        "seat": "random",
        "opponents": ["duel", "random", "lowest-score"],
    },
}


def sb3_timer(game: str = NINE, games: int = 64, **keywords: Any) -> Timer:
    from stable_baselines3.common.env_util import make_vec_env

    import stb_agents

    generator, is_ours = np.random.default_rng(0), game.startswith("ShutTheBox")
    envs: Any = (stb_agents.make_vec_env if is_ours else make_vec_env)(game, games, **keywords)
    return replay_timer(
        lambda: (envs.seed(0), envs.reset()),
        lambda: random_legal(envs.action_masks() if is_ours else np.ones((games, 2)), generator),
        envs.step,
        20 + 2_000 // games,
        games,
    )


def table_timer(env: Any) -> Timer:
    generator = np.random.default_rng(0)

    def choose() -> Any:
        seen, _, terminated, truncated, _ = env.last()
        return None if terminated or truncated else random_legal(seen["action_mask"], generator)

    def play(action: Any) -> None:
        env.last()
        env.step(action)
        if not env.agents:
            env.reset()

    return replay_timer(lambda: env.reset(seed=0), choose, play, 1_000)


def beside(title: str, timers: dict[str, Timer]) -> Iterator[str]:
    """The first timer is the peer."""
    times = medians(*timers.values(), repeats=3)
    yield header(title, "steps a second", "ratio")
    for name, took in zip(timers, times, strict=True):
        yield row(name, rate(took), f"{times[0] / took:.2f}")


def single() -> Iterator[str]:
    cases = {"FrozenLake-v1": {"game": "FrozenLake-v1"}, **GAMES}
    timers = {name: single_timer(calls=1_000, **case) for name, case in cases.items()}
    return beside("one environment", timers)


def vector(games: int) -> Iterator[str]:
    cases = {"CartPole-v1": {"game": "CartPole-v1"}, **GAMES}
    calls = 20 + 2_000 // games
    timers = {name: vector_timer(games=games, calls=calls, **case) for name, case in cases.items()}
    return beside(f"a vector of {games:,}", timers)


def sb3() -> Iterator[str]:
    timers = {"8 of CartPole-v1, in a `DummyVecEnv`": sb3_timer("CartPole-v1", 8)}
    for name in ("classic", "24 tiles", "match"):
        timers |= {f"{n:,} of {name}": sb3_timer(games=n, **GAMES[name]) for n in (8, 1024)}
    return beside("SB3's `VecEnv`", timers)


def pettingzoo() -> Iterator[str]:
    from pettingzoo.classic import tictactoe_v3

    envs = {
        "its tic-tac-toe": tictactoe_v3.env(),
        "match": stb_env.table.env(MATCH),
        "Rounds, 5 players": stb_env.table.env(ROUNDS, players=5),
        "gambling, 12 players": stb_env.table.env(GAMBLING, players=12),
    }
    return beside("PettingZoo", {name: table_timer(env) for name, env in envs.items()})


def jax() -> Iterator[str]:
    import pgx

    from jax_steps import timer

    timers = {"pgx's tic-tac-toe": timer(pgx.make("tic_tac_toe"), 64)}
    for name in ("classic", "24 tiles", "three house rules"):
        timers[name] = timer(stb_env.jax.make(**GAMES[name]), 64)
    return beside("JAX, 64 games", timers)


def frames() -> Iterator[str]:
    timers = {"FrozenLake-v1": single_timer("FrozenLake-v1", 50, render_mode="rgb_array")}
    for name in ("classic", "52 cards", "levels", "gambling, three different opponents"):
        timers[name] = single_timer(calls=50, render_mode="rgb_array", **GAMES[name])
    timers["classic, as text"] = single_timer(calls=50, render_mode="ansi")
    return beside("a step and a frame", timers)


def grading() -> Iterator[str]:
    evaluate = partial(stb_env.evaluate, progress=False)
    against = partial(stb_env.head_to_head, last_legal, progress=False)
    jobs: dict[str, Callable[[], object]] = {
        "`evaluate` of a function, 5 tiles": lambda: evaluate(last_legal, NINE, tiles=5),
        "the same, 17 tiles and 3 dice": lambda: evaluate(last_legal, NINE, tiles=17, dice=3),
        "the same, 50 levels": lambda: evaluate(last_legal, LEVELS, levels=50),
        "the same, a match to 30": lambda: evaluate(last_legal, MATCH, limit=30),
        "the same, from 20,000 episodes": lambda: evaluate(last_legal, MATCH, episodes=20_000),
        "`head_to_head` with 3 `duel`s": lambda: against("duel", MATCH, players=4),
        "`ground_truth`, 12 tiles": lambda: stb_env.ground_truth("random", NINE, tiles=12),
    }
    yield header("grading, once solved", "processor time")
    for name, job in jobs.items():
        (took,) = medians(partial(seconds, job, time.process_time), repeats=1)
        yield row(name, f"{took:.3f} s")


def commands() -> Iterator[str]:
    yield header("a command, with any compiling", "processor time")
    for line in (
        "--help",
        "solve --tiles 18 --dice 3",
        "advise --env ShutTheBoxMatch-v0 --players 4 --open 1,2,3,5,8 --roll 8",
        "evaluate ppo",
        "dataset --episodes 2000 --out {}",
        "dataset duel --env ShutTheBoxMatch-v0 --episodes 500 --out {}",
        "export optimal {}/moves.csv --tiles 12",
    ):
        with tempfile.TemporaryDirectory() as folder:
            took = processor_seconds(COMMAND.format(line.format(folder)))
        yield row(f"`stb {line.format('DIR')}`", f"{took:.1f} s")


TABLES: dict[str, Callable[[], Iterator[str]]] = {
    "single": single,
    "small vector": partial(vector, 8),
    "large vector": partial(vector, 4096),
    "sb3": sb3,
    "pettingzoo": pettingzoo,
    "jax": jax,
    "frames": frames,
    "grading": grading,
    "commands": commands,
}

if __name__ == "__main__":
    jit.SMALL_CALL = -1  # compiled from the start, as after any long job
    for title, table in TABLES.items():
        if sys.argv[1:] and not any(word in title for word in sys.argv[1:]):
            continue
        print(*table(), "", sep="\n", flush=True)
