"""Reads Pyomo models. Only `from_pyomo` can be imported without Pyomo."""
