"""The probes: tiny MDPs with known answers."""
