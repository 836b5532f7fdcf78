"""What this process has had to compile. It is apart from `jit`, so that asking does not load numba."""

fresh_modules: set[str] = set()
"""Those of leopt's whose functions it has compiled into a cache that the next process will find."""
