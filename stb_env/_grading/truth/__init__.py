"""Ground truth: every decision of a game, with the exact values of any policy."""
