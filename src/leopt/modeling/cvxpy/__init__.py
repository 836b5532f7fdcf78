"""Reads CVXPY models, through its public classes and reductions alone."""
