"""Interactive play in the terminal, for `stb play`."""
