"""Stochastic Decomposition."""
