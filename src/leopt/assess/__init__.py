"""How good a decision is."""
