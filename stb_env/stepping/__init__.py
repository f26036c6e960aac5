"""Advances games by actions, opponents included. The environments and the grades both use it."""
