"""Chance constraints that hold at their level on fresh data, and not only on the scenarios."""
