"""The entry points of `gym.make` and `gym.make_vec`."""
