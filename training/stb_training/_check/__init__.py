"""Finds bugs in a learner: tiny probe games, and the values that each usual bug leads to."""
