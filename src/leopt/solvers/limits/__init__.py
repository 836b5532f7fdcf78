"""Limits on a mean or a risk measure over the scenarios.

An instance holds their `rows` apart from its second stage. `means` rewrites each risk measure as a mean, so
that a method needs one row for each entry: `extensive` adds them to the extensive form, and `decomposition`
sets prices on them. `steering` finds second stages that serve the limits one scenario at a time, `joint`
chooses a fixed decision's second stages together, and `reach` finds how near an infeasible limit can come.
"""
