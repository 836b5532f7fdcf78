"""Stochastic dual dynamic programming (SDDP) and nested Benders decomposition, and the `Policy` they give."""
