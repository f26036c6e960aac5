"""Grades policies against perfect play."""
