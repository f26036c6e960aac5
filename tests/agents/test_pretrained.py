import pytest

import stb_agents
from stb_env import Game, evaluate, head_to_head
from stb_training.learners.config import Config, read_config

MAIN = {
    "ppo",
    "dqn",
    "ppo-12",
    "dqn-12",
    "dqn-24",
    "dqn-levels",
    "ppo-solitaire",
    "ppo-match",
    "ppo-rounds",
    "ppo-gambling",
    "ppo-match-4",
    "ppo-rounds-4",
    "ppo-gambling-4",
}


def test_the_main_games_have_an_agent():
    assert set(stb_agents.pretrained()) >= MAIN


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[pytest.mark.slow] * name.endswith("-4"))
        for name in stb_agents.pretrained()
    ],
)
def test_a_pretrained_agent_has_the_shipped_config_and_beats_the_rule_of_thumb(name):
    agent = stb_agents.load(name)
    assert Config.from_flat(agent.config) == read_config(name, {})
    if name == "dqn-24":  # an exact grade takes half a minute
        how = {"episodes": 500, "mistakes": False}
        assert (
            evaluate(agent, agent.game, **how).interval[1]
            < evaluate("fewest-tiles", agent.game, **how).interval[0]
        )
    elif agent.game.levels:
        unseen = {"levels": 50, "start_level": Game.TEST_LEVELS.start}
        own, random = (evaluate(p, agent.game, **unseen).regret for p in (agent, "random"))
        assert own < 0.01 * random
    elif agent.game.players == 1:
        assert evaluate(agent, agent.game).regret < evaluate("fewest-tiles", agent.game).regret / 4
    elif agent.game.players > 2:
        assert head_to_head(agent, "fewest-tiles", episodes=40_000).interval[0] > 0
    else:
        own, thumb = (
            evaluate(policy, agent.game, seat="random", episodes=3000)
            for policy in (agent, "fewest-tiles")
        )
        assert own.interval[1] < thumb.interval[0]
