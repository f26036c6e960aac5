"""Steps a second in JAX, beside pgx's tic-tac-toe, on JAX's default device.

Each is a jitted `scan` of `vmap(auto_reset(step, init))` over recorded random legal play, with its
keys split beforehand. The clock covers no choosing of actions.
"""

from collections.abc import Callable, Iterator
from typing import Any

import jax
import pgx
from pgx.experimental import act_randomly, auto_reset

import stb_env
from timing import header, medians, rate, row, seconds

STEPS = 2**18  # of all games together, in one call
CASES: dict[str, dict[str, Any]] = {
    "classic": {},
    "12 tiles": {"tiles": 12},
    '`flip="thai"`': {"flip": "thai"},
    "`out_of_box=0.1`": {"out_of_box": 0.1},
    "levels": {"game": "ShutTheBoxLevels-v0"},
}


def timer(env: pgx.Env, games: int) -> Callable[[], float]:
    step, calls = jax.vmap(auto_reset(env.step, env.init)), max(64, STEPS // games)
    start = jax.jit(jax.vmap(env.init))(jax.random.split(jax.random.key(0), games))
    keys = jax.random.split(jax.random.key(1), (calls, games))

    def record(states: Any, given: Any) -> Any:
        actions = act_randomly(given[0], states.legal_action_mask)
        return step(states, actions, given[1]), actions

    _, actions = jax.lax.scan(record, start, (jax.random.split(jax.random.key(2), calls), keys))

    @jax.jit
    def replay(states: Any, actions: Any, keys: Any) -> Any:
        def once(states: Any, given: Any) -> Any:
            # Without the barrier, XLA would drop the observations that nothing reads.
            states = jax.lax.optimization_barrier(step(states, *given))
            return states, states.observation[0]

        return jax.lax.scan(once, states, (actions, keys))

    return lambda: (
        seconds(lambda: jax.block_until_ready(replay(start, actions, keys))) / actions.size
    )


def table(games: int) -> Iterator[str]:
    envs = [pgx.make("tic_tac_toe"), *(stb_env.jax.make(**case) for case in CASES.values())]
    times = medians(*(timer(env, games) for env in envs), repeats=15)
    where = f"{games:,} environments, {jax.default_backend().upper()}"
    yield header(where, "steps a second", "times tic-tac-toe")
    for name, took in zip(["pgx's tic-tac-toe", *CASES], times, strict=True):
        yield row(name, rate(took), f"{times[0] / took:.2f}")


if __name__ == "__main__":
    print(*table(1024), sep="\n")
    if jax.default_backend() != "cpu":
        print("", *table(65_536), sep="\n")
