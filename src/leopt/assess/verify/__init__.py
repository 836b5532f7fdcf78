"""Verification by simulation."""
