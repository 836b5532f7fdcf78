"""The arguments of `leopt compile`."""

from leopt.cli import options


def compile(as_json: options.AsJson = False) -> None:
    """Compile the solver's kernel now, so that no later solve waits for it or does without."""
