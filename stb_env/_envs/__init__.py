"""The environments: single, batched and at a table."""
