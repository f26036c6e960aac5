"""Finds a learner by name, and runs it on a budget."""
