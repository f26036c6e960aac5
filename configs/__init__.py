"""The shipped run configs and benchmark suites."""
