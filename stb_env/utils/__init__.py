"""General helpers, which the other two packages may use too."""
