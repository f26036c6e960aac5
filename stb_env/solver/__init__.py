"""Perfect play. It knows no policy."""
