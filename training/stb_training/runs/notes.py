"""What a learner is told about the game, beyond its observations and rewards."""

from collections.abc import Mapping

KNOWLEDGE = {
    "knows moves": "the learner is given the box that each move leads to (its afterstate)",
    "knows dice": "the learner averages its targets over all rolls, with their probabilities",
}


def notes_of(config: Mapping[str, object]) -> list[str]:
    """Returns the notes that say what a learner with this config is told about the game."""
    notes = ["knows moves"] if config.get("policy") == "afterstate" else []
    return [*notes, "knows dice"] if config.get("backup") == "expected" else notes
