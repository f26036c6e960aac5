"""The exact solver and exact evaluation."""
