"""Training runs: their configs, loop, grades and folders."""
