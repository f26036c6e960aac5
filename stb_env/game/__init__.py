"""The rules of every game, written once, in plain Python that numba can also compile."""
