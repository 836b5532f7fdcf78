"""Features that are decisions: the forecast's response to them, and their limits."""
