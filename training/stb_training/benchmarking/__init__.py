"""Algorithms x games x seeds, each run scored by its exact regret."""
