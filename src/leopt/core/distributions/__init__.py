"""Distributions of the uncertain vector ξ."""
