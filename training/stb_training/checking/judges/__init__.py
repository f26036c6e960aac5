"""Turns what a learner did on a probe into a verdict."""
