from leopt.solvers.lshaped.method import LShaped

__all__ = ["LShaped"]
