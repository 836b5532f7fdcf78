"""Forecasters: from a table of history to a distribution for each new row."""
