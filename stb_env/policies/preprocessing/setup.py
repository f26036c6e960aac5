"""Describes an environment: its game, and what its wrappers do on the way to a model.

The description comes from the wrappers' types. `wrapper_trial` then verifies it by playing a copy.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any
from weakref import WeakSet

import gymnasium
import numpy as np

from stb_env.errors import StbError
from stb_env.game.games import Game, ask_workers, in_other_processes
from stb_env.game.tables import offers_dice_choice
from stb_env.policies.action_forms import ActionForm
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
from stb_env.policies.preprocessing.wrapper_trial import (
    TRIAL_STEPS,
    Outcome,
    sample_decisions,
    try_out,
)
from stb_env.stepping.settings import Settings
from stb_env.utils.types import Array, Policy

# A learning curve grades one model many times, so a stack that has passed gets a short trial.
_passed: WeakSet[Layer] = WeakSet()


@dataclass(frozen=True)
class Setup:
    """What lies between a game and a model.

    Attributes:
        game: None for anything but a Shut the Box environment.
        illegal: what a masked-out action does.
        dense_reward: whether rewards are dense; None if nothing says so.
        seating: `seat` and `opponents`, in a multiplayer game. None if there is no single answer.
        time_limit: the steps after which an episode of unbounded length is truncated.
        form: the form of the actions, unless they are the game's own.
        transforms: those of the observations, from the inside out. They come after the form.
        reward_scales: what the model's estimates are multiplied by, to give the game's units.
        reward_doubt: why those units are not known, if they are not.
        reward_wrappers: the names of the wrappers that may change rewards.
        not_the_game: why a grade in `game` would not hold in this environment, if it would not.
        hidden_wrappers: the names of wrappers that other processes keep from being read.
        statistics_differ: whether each member of a vector environment has statistics of its own.
        has_own_rules: whether the environment only looks like one of this package's.
        source: where `game` came from, as a report says it.
        is_environment: whether the user passed an environment, rather than a game or nothing.
    """

    game: Game | None = None
    illegal: str = "forfeit"
    dense_reward: bool | None = None
    seating: Mapping[str, Any] | None = field(default_factory=dict)
    time_limit: int | None = None
    form: ActionForm | None = None
    transforms: tuple[Transform, ...] = ()
    reward_scales: tuple[RewardScale | float, ...] = ()
    reward_doubt: str = ""
    reward_wrappers: tuple[str, ...] = ()
    not_the_game: str = ""
    hidden_wrappers: tuple[str, ...] = ()
    statistics_differ: bool = False
    has_own_rules: bool = False
    source: str = "an argument"
    is_environment: bool = False

    @property
    def normaliser(self) -> Normalised | None:
        return next((each for each in self.transforms if isinstance(each, Normalised)), None)

    @property
    def names(self) -> tuple[str, ...]:
        """Those of the form's wrapper and of the transforms, from the inside out."""
        names = tuple(transform.name for transform in self.transforms)
        return (f"{self.form.name.title()}Actions", *names) if self.form else names

    def checked_game(self) -> Game:
        assert self.game is not None
        if self.not_the_game:
            raise StbError(
                f"{self.not_the_game}, so an exact grade would be wrong there; "
                f"to grade in the plain game, pass that, such as game={self.game!r}"
            )
        return self.game

    def check_preprocessing(self) -> None:
        """Refuses transforms that are incomplete."""
        if self.hidden_wrappers:
            raise StbError(
                f"the effect of {' and '.join(self.hidden_wrappers)} cannot be tested with "
                "environments in other processes; as the game, pass an environment with the same "
                "wrappers in this process, such as a DummyVecEnv"
            )
        if self.statistics_differ:
            raise StbError(
                "each member of the vector environment has statistics of its own; choose one, "
                "such as statistics=env.envs[0]"
            )

    def as_plain(self, policy: Policy) -> Policy:
        """Turns a function of what the model is shown into a policy of the plain game."""
        transformed = partial(self._ask, policy)
        return self.form.as_plain(transformed) if self.form else transformed

    def estimate(self, critic: Policy, observations: Array, masks: Array) -> Any:
        """Asks a function of what the model is shown about the start of each plain decision."""
        if self.form:
            observations, masks = self.form.first_step(observations, masks)
        return self._ask(critic, observations, masks)

    def _ask(self, function: Policy, observations: Array, masks: Array) -> Any:
        return function(apply_all(self.transforms, observations, masks), masks)

    def sample(self, game: Game, count: int = 400) -> Observations:
        """Returns what a model is shown in some steps of random play."""
        observations, masks = sample_decisions(game, count)
        if self.form:
            observations, masks = _steps_in(self.form, observations, masks)
        return apply_all(self.transforms, observations, masks)


def _steps_in(form: ActionForm, observations: Array, masks: Array) -> tuple[Array, Array]:
    """Makes the game's decisions at random in a form, and returns every step that this takes."""
    space = form.action_space
    generator = np.random.default_rng(0)
    steps = []

    def at_random(shown: Array, allowed: Array) -> Array:
        steps.append((shown.copy(), allowed.copy()))
        return generator.integers(2, size=(len(shown), *(space.shape or ())))

    form.as_plain(at_random)(observations, masks)
    observations, masks = map(np.concatenate, zip(*steps, strict=True))
    return observations, masks


def read_environment(env: Layer) -> Setup:
    """Refuses wrappers that change what a model sees or does, in a way that cannot be applied."""
    setup = _read_stack(env, TRIAL_STEPS)
    if setup.game is None:
        return setup
    return replace(setup, reward_wrappers=tuple(layers.wrapper_names(env)[1]))


def _read_stack(env: Layer, trial_steps: int) -> Setup:
    *wrappers, core = layers.stack_of(env)
    if in_other_processes(core):
        setup = _read_workers(core)
    elif members := layers.inside(core):
        share = max(trial_steps // len(members), trial_steps // 20)
        steps = [trial_steps, *[share] * (len(members) - 1)]
        setup = _one_game(list(map(_read_stack, members, steps)))
    else:
        setup = _read_game(core)
    if setup.game is None:
        return setup
    for wrapper in reversed(wrappers):
        setup = _describe(wrapper, setup)
    untrusted = [layer for layer in (*wrappers, core) if not layers.is_trusted(layer)]
    if not untrusted or setup.has_own_rules:
        return setup
    if in_other_processes(core):
        names = (type(layer).__name__ for layer in untrusted)
        return replace(setup, hidden_wrappers=(*setup.hidden_wrappers, *names))
    steps_now = trial_steps // (20 if untrusted[0] in _passed else 1)
    # The wrappers outside a form are compared with the form, and those inside with the game.
    outside = [layer for layer in untrusted if any(map(_form_of, layers.stack_of(layer)))]
    for group in (untrusted[len(outside) :], outside):
        if group:
            setup = _verify(group, setup, steps_now)
    return setup


def _form_of(layer: Layer) -> ActionForm | None:
    form = vars(layer).get("form")
    return form if isinstance(form, ActionForm) else None


def _read_game(env: Layer) -> Setup:
    game, settings = getattr(env, "game", None), getattr(env, "settings", None)
    if not isinstance(game, Game) or not hasattr(env, "step"):
        return Setup()
    if isinstance(settings, Settings):
        setup = Setup(game, settings.illegal, settings.dense_reward, settings.seating())
        return _limited(setup, "max_episode_steps", getattr(env, "max_episode_steps", None))
    if layers.library_of(env) == "stb_env":  # PettingZoo's
        return Setup(game)
    reason = f"{type(env).__name__} has rules of its own"
    return Setup(game, not_the_game=reason, has_own_rules=True)


def _read_workers(vector: Layer) -> Setup:
    members = [Setup(**summary) for summary in ask_workers(vector, "settings_summary")]
    if not members:
        return Setup()
    form = next(iter(ask_workers(vector, "form")), None)
    hidden = tuple(layers.unknown_in_workers(vector))
    setup = replace(_one_game(members), form=form, hidden_wrappers=hidden)
    limits = ask_workers(vector, "_max_episode_steps")
    return _limited(setup, "TimeLimit", min(limits, default=None))


def _describe(wrapper: Layer, setup: Setup) -> Setup:
    """Adds what a wrapper of this type is expected to do."""
    if layers.scales_rewards(wrapper):
        scale = RewardScale(wrapper)
        setup = replace(setup, reward_scales=(*setup.reward_scales, scale))
    if type(wrapper) is gymnasium.wrappers.TimeLimit:
        return _limited(setup, "TimeLimit", wrapper._max_episode_steps)
    if form := _form_of(wrapper):
        if setup.names:
            raise StbError(
                f"{setup.names[-1]} is inside {type(wrapper).__name__}; to be graded, wrappers "
                "of observations go outside it"
            )
        return replace(setup, form=form)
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
    stack = layers.stack_of(top)
    depth = next((at for at, layer in enumerate(stack) if _form_of(layer)), len(stack) - 1)
    *wrappers, core = stack[: depth + 1]
    if any(hasattr(type(layer), "observe") for layer in wrappers):  # PettingZoo
        return Outcome("observations or actions, as far as can be told")
    if not (layers.is_trusted(core) or layers.is_single_env(core)):
        return Outcome("the environments' steps, as far as can be told")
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
    if setup.form and setup.form.name == "binary":  # a decision asks about each tile at most once
        limit = max(1, limit // max(len(rules.tiles), 2))
    if setup.game.contest or (rules.out_of_box and rules.out_of_box_penalty == "reopen"):
        return replace(setup, time_limit=min(limit, setup.time_limit or limit))
    if limit >= len(rules.tiles) * (1 + offers_dice_choice(rules)):
        return setup
    return replace(setup, not_the_game=f"{name} changes the length of episodes")


def _one_game(members: list[Setup]) -> Setup:
    """The members of a vector environment have to agree."""
    first = members[0]
    if first.game is None:
        return first
    for other in members:
        if _rules_in(other) != _rules_in(first):
            both = f"{_rules_in(first)} and {_rules_in(other)}"
            return replace(first, not_the_game=f"the vector environment mixes {both}")
    if any(member.transforms for member in members) and len(members) > 1:
        shown = [member.sample(first.game, 16) for member in members]
        if not all(agree(shown[0], other) for other in shown):
            if not all(member.normaliser for member in members):
                raise _refusal("the vector environment", "observations differently in each member")
            first = replace(first, statistics_differ=True)
    if any(_reward_factors(member) != _reward_factors(first) for member in members):
        first = replace(first, reward_doubt="each member of the vector scales rewards differently")
    if any(member.seating != first.seating for member in members):
        first = replace(first, seating=None)
    return replace(
        first,
        not_the_game=max(member.not_the_game for member in members),
        time_limit=min(filter(None, (member.time_limit for member in members)), default=None),
    )


def _rules_in(setup: Setup) -> str:
    return f"{setup.game} with illegal={setup.illegal!r}, dense_reward={setup.dense_reward}"


def _reward_factors(setup: Setup) -> list[str]:
    return [f"{float(scale):.4g}" for scale in setup.reward_scales]
