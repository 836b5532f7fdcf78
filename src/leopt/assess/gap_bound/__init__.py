"""The optimality gap of a given decision."""
