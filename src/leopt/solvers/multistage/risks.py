"""The risk measures that are nested: one for all periods, or one for each."""

from __future__ import annotations

from typing import Any

from leopt.core import InputError, Risk, counted, located
from leopt.core.risk.base import checked_risk
from leopt.solvers.multistage.total_risk import is_about_total

Risks = Risk | tuple[Risk | None, ...] | None


def checked_risks(given: Any, periods: int | None) -> Risks:
    if not isinstance(given, list | tuple):
        return checked_risk(given)
    if len(given) != periods:
        raise InputError(
            f"risk lists {counted(len(given), 'measure')}, but the model has {periods or 'no end of'} "
            "periods. Give one for all, or one for each, with None for the mean."
        )
    for period, risk in enumerate(given):
        with located(f"Period {period}"):
            if checked_risk(risk) and is_about_total(risk):
                raise InputError(f"{risk} is about the total of all periods, and cannot be given for one.")
    return tuple(given)


def nested(risk: Risks, unit: float) -> Risks:
    """Those that are applied to the periods' outcomes, for costs in this unit."""
    if isinstance(risk, tuple):
        own = tuple(_nested(one, unit) for one in risk)
        return own if any(own) else None
    return _nested(risk, unit)


def _nested(risk: Risk | None, unit: float) -> Risk | None:
    return None if risk is None or risk.is_neutral or is_about_total(risk) else risk.in_units(unit)


def of_period(risk: Risks, period: int) -> Risk | None:
    return risk[period] if isinstance(risk, tuple) else risk
