"""The extensive form, or deterministic equivalent."""
