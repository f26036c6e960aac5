"""The fixed policies, and how other libraries' models become policies."""
