"""What a policy saves against another on the same rows, and the recommendation that follows from it."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from leopt.assess.statistics.selection import Evidence, lead_of_the_best
from leopt.core import Evaluation, Floats, counted, listing
from leopt.selection.rounding import bracketed, interval_format, percent, rate, with_sign
from leopt.selection.scope import Scope

HISTORY, BASELINE, CURRENT = "history", "baseline", "current"
_ALIKE = 1e-6  # the solvers' default tolerance, within which two costs are one


class Saving(NamedTuple):
    """Against one rival. It is positive where the rival did worse, whether in cost or in profit."""

    saving: float
    """On the rows where both were feasible."""
    lower: float
    upper: float
    objective: float
    """The rival's own, on those rows."""
    infeasible: int
    """How many of the rival's decisions were infeasible, and had no price."""
    own_infeasible: int
    broken: str = ""
    """The chance constraints and limits that the rival clearly breaks."""
    failures: str = ""
    """How often it fails each one."""

    def failing(self, rival: Evaluation) -> "Saving":
        """With how the rival did against its chance constraints and limits."""
        failures = [f"`{one.name}` failed in {rate(one.rate, *one.interval)}" for one in rival.violations]
        failures += [limit.finding() for limit in rival.limits]
        return self._replace(
            broken=listing(f"`{name}`" for name in rival.broken()), failures=listing(failures)
        )

    def allowing_for(self, amount: float) -> "Saving":
        """An interval that holds both with this amount added and without."""
        if math.isnan(amount):
            return self
        return self._replace(lower=self.lower + min(amount, 0), upper=self.upper + max(amount, 0))


def saving(
    rival: Floats, own: Floats, others: Sequence[Floats], evidence: Evidence, confidence: float, sign: float
) -> Saving:
    """From costs by row. `own` was picked on these rows, where any of `others` might have been."""
    is_shared = np.isfinite(rival) & np.isfinite(own)
    lead = lead_of_the_best(rival, own, others, evidence, confidence)
    if is_shared.any() and np.allclose(rival[is_shared], own[is_shared], rtol=_ALIKE, atol=0):
        lead = 0.0, 0.0, 0.0
    return Saving(
        *lead,
        objective=sign * evidence.level(np.where(is_shared, rival, np.inf)).value + 0.0,
        infeasible=int(np.isinf(rival).sum()),
        own_infeasible=int(np.isinf(own).sum()),
    )


def as_table(savings: Mapping[str, Saving]) -> pd.DataFrame:
    """The rival that a recommendation is about comes first."""
    names = [name for name in (CURRENT, BASELINE, HISTORY) if name in savings]
    index = pd.Index(names, object, name="against")
    return pd.DataFrame([savings[name] for name in names], index, list(Saving._fields))


def rival_name(rival: str, scope: Scope) -> str:
    if rival == HISTORY:
        return "a regression on the controls alone" if scope.controls else "history alone"
    return "your current policy" if rival == CURRENT else "the baseline"


class Advice(NamedTuple):
    """Words for the `savings` of the policy `name`, of which `scored` decisions were scored."""

    name: str
    savings: pd.DataFrame
    scope: Scope
    scored: int
    maximize: bool
    confidence: float
    is_by_risk: bool
    is_met: Mapping[str, bool]
    """For each of its chance constraints and limits, on these rows."""
    broken: Sequence[str]
    """Those that it clearly breaks."""

    def sentences(self) -> Iterator[str]:
        """The recommendation, and then the saving against each rival."""
        for position, (rival, *row) in enumerate(self.savings.itertuples(name=None)):
            found = Saving(*row)
            other = rival_name(rival, self.scope)
            decided = None if position else self._without_figures(rival, found)
            if position or decided or not (found.lower > 0 or found.upper < 0):
                if not position:
                    yield decided or self._undecided(rival, found)
                yield from self._against(other, found)
            else:
                yield from self._by_figures(rival, found)
            if found.infeasible:
                count = f"{found.infeasible:,} of {counted(self.scored, self.scope.step)}"
                yield f"The decisions of {other} were infeasible on {count}."
            if found.failures and not found.lower == found.upper == 0:
                yield f"With {other}, {found.failures}."
        if self.is_met and len(self.savings):
            yield "A saving counts the objective alone, and a policy may come cheaper by giving less service."

    def _use(self, rival: str) -> str:
        return f"Use {self.name}" if rival == HISTORY else f"Switch to {self.name}"

    def _keep(self, rival: str) -> str:
        return f"{'Decide from' if rival == HISTORY else 'Keep'} {rival_name(rival, self.scope)}"

    def _without_figures(self, rival: str, found: Saving) -> str | None:
        """The recommendation where constraints settle it, since no saving makes up for breaking them."""
        other = rival_name(rival, self.scope)
        if found.own_infeasible == self.scored:
            return f"Do not use {self.name}: none of its decisions was feasible."
        if self.broken:
            names = listing(f"`{name}`" for name in self.broken)
            return f"Do not use {self.name} as it stands: it breaks {names} too often."
        if found.own_infeasible > found.infeasible:
            return f"Do not use {self.name} as it stands: it was infeasible more often than {other}."
        if found.broken:
            return f"{self._use(rival)}: {other} breaks {found.broken} too often."
        if found.infeasible > found.own_infeasible and not found.lower > 0:
            return f"No saving is shown against {other}, but {self.name} was feasible more often."
        return None

    def _by_figures(self, rival: str, found: Saving) -> Iterator[str]:
        other = rival_name(rival, self.scope)
        amount, interval = self._figures(found)
        if found.lower > 0:
            gain = f"earns {amount} more than" if self.maximize else f"saves {amount} against"
            missed = [f"`{name}`" for name, is_met in self.is_met.items() if not is_met]
            but = f", but it missed the level of {listing(missed)}" if missed else ""
            yield f"{self._use(rival)}: it {gain} {other} {interval}{but}."
        else:
            yield f"{self._keep(rival)}: it does better than {self.name} by {amount} {interval}."
        if share := _share(found):
            yield f"The difference is {share} of the {'profit' if self.maximize else 'cost'} of {other}."

    def _undecided(self, rival: str, found: Saving) -> str:
        other = rival_name(rival, self.scope)
        if found.lower == found.upper == 0:
            return f"{self._keep(rival)}: nothing that was tried did better."
        if rival == HISTORY:
            return f"No saving is shown against {other}: the evidence cannot tell {self.name} from it."
        return (
            f"No saving is shown against {other}, so the evidence gives no reason to switch to {self.name}."
        )

    def _against(self, other: str, found: Saving) -> Iterator[str]:
        if math.isnan(found.saving) or found.lower == found.upper == 0:
            return
        gain, loss = ("earned {} more", "earned {} less") if self.maximize else ("saved {}", "cost {} more")
        amount, interval = self._figures(found)
        result = (gain if found.saving >= 0 else loss).format(amount)
        doubt = "" if found.lower > 0 or found.upper < 0 else ", which may be chance"
        yield f"Against {other}, {self.name} {result} {interval}{doubt}."

    def _figures(self, found: Saving) -> tuple[str, str]:
        """The size of the difference, whichever way it goes, and its interval with any proviso."""
        sign = 1 if found.saving >= 0 else -1
        lower, upper = sorted([sign * found.lower, sign * found.upper])
        amount = with_sign(sign * found.saving, interval_format(lower, upper))
        risk = ", adjusted for risk" if self.is_by_risk else ""
        where = ", where both were feasible" if found.infeasible or found.own_infeasible else ""
        return (
            f"{amount} {self.scope.rate}",
            f"{bracketed(lower, upper, percent(self.confidence))}{risk}{where}",
        )


def _share(found: Saving) -> str | None:
    """The difference as a share of the rival's objective, which means nothing unless that is positive."""
    if not found.objective > 0:
        return None
    scale = 100 / found.objective
    write = interval_format(scale * found.lower, scale * found.upper)
    return f"{with_sign(scale * abs(found.saving), write)}%"
