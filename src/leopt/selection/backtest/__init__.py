"""A policy played through history, one period at a time."""
