"""A risk measure from text, as in `cvar:0.95`, `cvar:0.9,weight=0.5` or `Wasserstein(2, cityblock)`."""

import re
from dataclasses import fields
from typing import Any

from leopt.core import ChiSquare, CVaR, Downside, Hint, InputError, Option, Risk, Wasserstein

_MEASURES: dict[str, Any] = {
    "cvar": CVaR,
    "downside": Downside,
    "chisquare": ChiSquare,
    "wasserstein": Wasserstein,
}
_USAGE = "cvar:LEVEL[,WEIGHT], downside:TARGET[,WEIGHT], chisquare:RADIUS or wasserstein:RADIUS[,METRIC]"


def parse_risk(text: str | None) -> Risk | None:
    if text is None or text.strip().lower() in ("mean", "none"):
        return None
    name, *items = (part.strip() for part in re.split(r"[:(,]", text.strip().removesuffix(")")))
    measure = _MEASURES.get(re.sub("[-_ ]", "", name.lower()))
    names = [field.name for field in fields(measure)] if measure else []
    given = {}
    for item, usual in zip(items, names, strict=False):
        key, _, value = item.rpartition("=")
        given[key.strip() or usual] = value.strip(" '\"")
    if not measure or len(given) < len(items) or names[0] not in given or set(given) - set(names):
        hint = Hint(Option("risk"), f" must be {_USAGE}.")
        raise InputError(f"{text!r} is not a risk measure.", hint=hint)
    return measure(**{key: _number_or_text(value) for key, value in given.items()})


def _number_or_text(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text
