"""Finds bugs in a learner by training it on probes, which are tiny MDPs with known answers."""
