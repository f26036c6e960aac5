"""Files, parsing and players, for the other folders."""
