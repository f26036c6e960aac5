"""Describes an environment: its game, and what its wrappers do on the way to a model.

The description comes from the wrappers' types. `trial` then verifies it by playing a copy.
"""

from __future__ import annotations

import pickle
from dataclasses import dataclass, replace
from weakref import WeakSet

import cloudpickle
import gymnasium
from gymnasium.vector import AsyncVectorEnv

from stb_env.errors import StbError
from stb_env.game.games import Game
from stb_env.game.tables import offers_dice_choice
from stb_env.policies.preprocessing import layers
from stb_env.policies.preprocessing.layers import Layer
from stb_env.policies.preprocessing.transforms import (
    Normalised,
    Observations,
    RewardScale,
    Transform,
    agree,
    apply_all,
    transform_of,
)
from stb_env.policies.preprocessing.trial import TRIAL_STEPS, Outcome, sample_decisions, try_out
from stb_env.stepping.settings import Settings
from stb_env.utils.tagged_space import tag_of
from stb_env.utils.types import Array
from stb_env.utils.warn import warn

_OWN_RULES = " has rules of its own"
# A learning curve grades one model many times, so a stack that has passed gets a short trial.
_passed: WeakSet[Layer] = WeakSet()


@dataclass(frozen=True)
class Setup:
    """What lies between a game and a model.

    Attributes:
        game: None for anything but a Shut the Box environment.
        illegal: what a masked-out action does.
        transforms: those of the observations, from the inside out.
        reward_scales: what the model's estimates are multiplied by, to give the game's units.
        reward_doubt: why those units may be wrong, if they may.
        not_the_game: why a grade in `game` would not hold in this environment, if it would not.
        dense_reward: whether rewards are dense.
        time_limit: the steps after which an episode of unbounded length is truncated.
        source: where `game` came from, as a report says it.
    """

    game: Game | None = None
    illegal: str = "forfeit"
    transforms: tuple[Transform, ...] = ()
    reward_scales: tuple[RewardScale | float, ...] = ()
    reward_doubt: str = ""
    not_the_game: str = ""
    dense_reward: bool = False
    time_limit: int | None = None
    source: str = "an argument"

    @property
    def normalises(self) -> bool:
        return any(isinstance(transform, Normalised) for transform in self.transforms)

    @property
    def is_of_environment(self) -> bool:
        """Whether the user passed an environment, as opposed to a game, or nothing."""
        return self.game is not None and self.source == "an argument"

    def checked_game(self) -> Game | None:
        if self.not_the_game:
            raise StbError(
                f"{self.not_the_game}, so an exact grade would be wrong there; "
                f"to grade in the plain game, pass that, such as game={self.game!r}"
            )
        return self.game

    def apply(self, observations: Array, masks: Array) -> Observations:
        return apply_all(self.transforms, observations, masks)


def read_environment(env: Layer, trial_steps: int = TRIAL_STEPS) -> Setup:
    """Refuses wrappers that change what a model sees or does, in a way that cannot be applied."""
    if isinstance(env, Setup):
        return env
    *wrappers, core = layers.stack_of(env)
    if layers.in_other_processes(core):
        setup = _one_game(_read_workers(core))
    elif members := layers.inside(core):
        share = max(trial_steps // len(members), trial_steps // 20)
        steps = [trial_steps, *[share] * (len(members) - 1)]
        setup = _one_game(list(map(read_environment, members, steps)))
    else:
        setup = _read_game(core)
    if setup.game is None:
        return setup
    for wrapper in reversed(wrappers):
        setup = _describe(wrapper, setup)
    untrusted = [layer for layer in (*wrappers, core) if not layers.is_trusted(layer)]
    if not untrusted or setup.not_the_game.endswith(_OWN_RULES):
        return setup
    return _verify(untrusted, setup, trial_steps // (20 if untrusted[0] in _passed else 1))


def _read_game(env: Layer) -> Setup:
    game, settings = getattr(env, "game", None), getattr(env, "settings", None)
    if not isinstance(game, Game) or not hasattr(env, "step"):
        return Setup()
    if not isinstance(settings, Settings):
        is_ours = layers.library_of(env) == "stb_env"  # PettingZoo's
        return Setup(game, not_the_game="" if is_ours else type(env).__name__ + _OWN_RULES)
    setup = Setup(game, settings.illegal, dense_reward=settings.dense_reward)
    return _limited(setup, "max_episode_steps", getattr(env, "max_episode_steps", None))


def _describe(wrapper: Layer, setup: Setup) -> Setup:
    """Adds what a wrapper of this type is expected to do."""
    if layers.scales_rewards(wrapper):
        scale = RewardScale(wrapper)
        setup = replace(setup, reward_scales=(*setup.reward_scales, scale))
    if type(wrapper) is gymnasium.wrappers.TimeLimit:
        return _limited(setup, "TimeLimit", wrapper._max_episode_steps)
    if transform := transform_of(wrapper):
        return replace(setup, transforms=(*setup.transforms, transform))
    return setup


def _verify(untrusted: list[Layer], setup: Setup, steps: int) -> Setup:
    """Plays the stack beside the plain game."""
    outcome = _play(untrusted[0], steps)
    if outcome.in_play or outcome.in_length:
        # Name the innermost layer that makes the difference.
        for culprit in reversed(untrusted):
            first = _play(culprit, steps)
            if first.in_play or (first.in_length and not outcome.in_play):
                break
        name = type(culprit).__name__
        if outcome.in_play:
            raise _refusal(name, first.in_play or outcome.in_play)
        return replace(setup, not_the_game=f"{name} changes {outcome.in_length}")
    _passed.add(untrusted[0])
    if outcome.reward_scale is None:
        return replace(setup, reward_doubt="a wrapper changes the rewards, and not by one factor")
    return replace(setup, reward_scales=(*setup.reward_scales, 1 / outcome.reward_scale))


def _play(top: Layer, steps: int) -> Outcome:
    *wrappers, core = layers.stack_of(top)
    if any(hasattr(type(layer), "observe") for layer in wrappers):  # PettingZoo
        return Outcome("observations or actions, as far as can be told")
    try:
        transforms = [each for wrapper in reversed(wrappers) if (each := transform_of(wrapper))]
        return try_out(layers.copy_for_testing(top), layers.plain_copy(core), transforms, steps)
    except Exception as error:  # a wrapper is anyone's code
        return Outcome(f"observations, as far as can be told (a copy failed: {error!r})")


def _refusal(name: str, changes: str) -> StbError:
    return StbError(
        f"{name} changes {changes}, so an exact grade would be wrong; "
        "pass the game without it, and a function that applies it itself"
    )


def _limited(setup: Setup, name: str, limit: int | None) -> Setup:
    assert setup.game is not None
    rules = setup.game.rules
    if limit is None:
        return setup
    if setup.game.contest or (rules.out_of_box and rules.out_of_box_penalty == "reopen"):
        return replace(setup, time_limit=min(limit, setup.time_limit or limit))
    if limit >= len(rules.tiles) * (1 + offers_dice_choice(rules)):
        return setup
    return replace(setup, not_the_game=f"{name} changes the length of episodes")


def _one_game(members: list[Setup]) -> Setup:
    """The members of a vector environment have to agree."""
    first = members[0] if members else Setup()
    if first.game is None:
        return first
    for other in members:
        if (other.game, other.illegal) != (first.game, first.illegal):
            both = (f"{each.game} with illegal={each.illegal!r}" for each in (first, other))
            return replace(first, not_the_game=f"the vector environment mixes {' and '.join(both)}")
    if any(member.transforms for member in members) and len(members) > 1:
        shown = [member.apply(*sample_decisions(first.game, 16)) for member in members]
        if not all(agree(shown[0], other) for other in shown):
            if not all(member.normalises for member in members):
                raise _refusal("the vector environment", "observations differently in each member")
            warn(
                "each member of the vector environment has statistics of its own; using the first's"
            )
    return replace(
        first,
        not_the_game=max(member.not_the_game for member in members),
        time_limit=min(filter(None, (member.time_limit for member in members)), default=None),
    )


def _read_workers(env: Layer) -> list[Setup]:
    call = env.call if isinstance(env, AsyncVectorEnv) else env.env_method
    # A worker dies of a call that fails, so only ours are asked.
    if env.closed or not (tag_of(env) or (hasattr(env, "has_attr") and env.has_attr("_visit"))):
        return []
    setups = [pickle.loads(answer) for answer in call("_visit", _read_in_worker)]
    for setup in setups:
        if isinstance(setup, Exception):
            raise setup
    return setups


def _read_in_worker(env: Layer) -> bytes:
    try:
        return bytes(cloudpickle.dumps(read_environment(env)))
    except Exception as error:
        return pickle.dumps(StbError(str(error)))
