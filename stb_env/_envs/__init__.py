"""The environments: single, batched and in a multiplayer game."""
