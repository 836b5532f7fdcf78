"""What each decision can be expected to bring, given that the forecast was itself estimated.

`refits` shows how far the forecast could be off by chance. `overlooked` finds what it misses by its form, by
regressing the errors of its `record` with `effects`. `truths` turns both into distributions that the
outcome could truly have, and `outlook` evaluates the decision in each.
"""
