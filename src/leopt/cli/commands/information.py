"""The arguments of `leopt value-of-information`."""

from leopt.cli import options


def value_of_information(
    model: options.Model,
    scenarios: options.ScenarioTable = None,
    weights: options.Weights = None,
    samples: options.Samples = None,
    seed: options.Seed = 0,
    confidence: options.Confidence = 0.95,
    jobs: options.Jobs = 1,
    known: options.Known = None,
    maximize: options.Maximize = False,
    as_json: options.AsJson = False,
    encoding: options.Encoding = "utf-8",
    separator: options.Separator = None,
    decimal: options.Decimal = None,
) -> None:
    """Find what it is worth to plan for the uncertainty, and to know the outcome."""
