"""Dual decomposition (Carøe and Schultz) by branch and price, for second stages with integers.

The second stages fall into blocks, each with its own copy of what it needs of the first stage. Prices on the
differences between those copies and the first stage give a bound. Column generation finds the best prices,
and branching on the first stage, continuous variables included, closes the gap that is left.
"""
