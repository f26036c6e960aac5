"""Renders a game state as a picture or as text."""
