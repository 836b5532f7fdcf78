"""Reads Pyomo models. Only `reader` can be imported without Pyomo."""
