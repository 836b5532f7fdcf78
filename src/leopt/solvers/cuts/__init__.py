"""Cuts, and the models that decomposition methods build from them."""
