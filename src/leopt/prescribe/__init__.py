"""Workflows that join a forecaster to a problem."""
