"""Turns a benchmark folder into scores and a page."""
