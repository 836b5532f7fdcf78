"""What `AutoForecast` chose, in plain words."""

import numpy as np

from leopt.core import Booleans, counted, listing
from leopt.data.history import History
from leopt.forecast.auto.model import Model

LEAST_SHARE = 0.05  # of a member that is worth naming
MAX_NAMED = 6  # features


def summary(model: Model, history: History, at_least: Booleans) -> str:
    shares = sorted(model.first.blend.shares.items(), key=lambda item: -item[1])
    members = _joined([f"{name} ({share:.0%})" for name, share in shares if share >= LEAST_SHARE])
    sentences = [
        f"AutoForecast blends {members}.",
        f"It reads {_joined(_inputs(model))}.",
        _error(model, history),
    ]
    if closed := int(model.closed.sum()):
        sentences.append(
            f"It expects zero where the outcome always was, as in {counted(closed, 'past case')}."
        )
    return " ".join([*filter(None, sentences), *estimates(model, history, at_least)])


def estimates(model: Model, history: History, at_least: Booleans) -> list[str]:
    """What it put in place of outcomes that it was not given, which each plan should say too."""
    sentences = []
    if at_least.any():
        recorded = history.outcomes[at_least].sum()
        lost = np.nansum(model.rows.outcomes[at_least]) - recorded
        censored = counted(int(at_least.sum()), "censored outcome")
        sentences.append(f"The forecast puts the {censored} {lost:,.4g} higher in all.")
    if not (is_known := history.seen_outcomes.any(axis=0)).all():
        names = listing(np.array(history.entry_names)[~is_known])
        sentences.append(f"Without any history, {names} borrowed from the series with like features.")
    return sentences


def _inputs(model: Model) -> list[str]:
    timeline = model.timeline
    inputs = ["the recent level and trend" if timeline.is_series else "the mean outcome"]
    seasons = [f"the {cycle.name}" if timeline.is_dated else cycle.name for cycle in timeline.cycles]
    if seasons or timeline.has_year:
        inputs.append(f"the season of {' and '.join(seasons + ['the year'] * timeline.has_year)}")
    if features := list(dict.fromkeys(model.layout.encoding.sources)):
        inputs.append(f"the feature{'s' * (len(features) > 1)} {listing(map(repr, features), MAX_NAMED)}")
    return inputs


def _error(model: Model, history: History) -> str:
    band = model.first
    outcomes = model.rows.outcomes[band.learned[-band.judged :]]
    errors = np.abs(outcomes - band.centre[-band.judged :])
    if np.isnan(errors).all():
        return ""
    rows = counted(band.judged, history.unit)
    if model.timeline.is_series:
        return (
            f"One period ahead, its mean absolute error over the last {rows} was {np.nanmean(errors):,.3g}."
        )
    return f"Out of sample, its mean absolute error over {rows} was {np.nanmean(errors):,.3g}."


def _joined(parts: list[str]) -> str:
    return parts[0] if len(parts) == 1 else f"{', '.join(parts[:-1])} and {parts[-1]}"
