"""Intervals and tests on plain arrays of values. Nothing here solves a program."""
