"""Steps one game or a batch of them, with opponents that are handed over ready to play."""
