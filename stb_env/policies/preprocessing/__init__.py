"""Finds out what lies between a game and a model, so that no grade is silently off."""
