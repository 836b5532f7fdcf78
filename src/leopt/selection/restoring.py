"""A saved study or backtest as a result again, as far as its report needs.

JSON has null for whatever is not finite, and the files of leopt 0.1 have no scope, outcomes or savings.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np
import pandas as pd

from leopt.assess.statistics.dependence import Dependence
from leopt.assess.statistics.selection import Evidence
from leopt.core import Evaluation, InputError, Risk
from leopt.core.chance import Violation, Violations
from leopt.core.export import plain
from leopt.core.limit import LimitValues
from leopt.data.times import are_dates, as_times
from leopt.formats.save_load import saved_limits
from leopt.selection.backtest.result import Backtest
from leopt.selection.compare.chance import COLUMNS
from leopt.selection.compare.study import FinalScore, HeldOutRows, Study
from leopt.selection.compare.tables import PAIR_COLUMNS
from leopt.selection.savings import HISTORY, Saving, as_table, saving
from leopt.selection.scope import Scope, period_of

Saved = Mapping[str, Any]


def restored(saved: Saved) -> Study | Backtest:
    """From the attributes of what `load` returned."""
    if saved.get("kind") not in ("Study", "Backtest"):
        raise InputError(f"Only a study or a backtest has a report, but this is a saved {saved.get('kind')}.")
    try:
        return _study(saved) if saved["kind"] == "Study" else _backtest(saved, saved.get("risk"))
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise InputError(f"This {saved['kind']} is not as leopt saved it: {error!r}.") from None


def _index(labels: Sequence[Any]) -> pd.Index:
    index = pd.Index([str(label) if isinstance(label, list) else label for label in labels])
    return as_times(index) if are_dates(index) else index


def _number(value: Any, otherwise: float = math.nan) -> float:
    return otherwise if value is None else value


def _table(rows: list[Saved], keys: list[str], columns: Sequence[str] = ()) -> pd.DataFrame:
    """The `columns` are those of a table without rows."""
    numbers = [{name: _number(value) for name, value in row.items()} for row in rows]
    table = pd.DataFrame(numbers, columns=None if rows else [*keys, *columns])
    return table.astype(dict.fromkeys(keys, str)).set_index(keys)


def _columns(saved: Saved, index: pd.Index) -> pd.DataFrame:
    return pd.DataFrame(saved, index, dtype=float)


def _trial(saved: Saved, index: pd.Index, worst: float) -> HeldOutRows:
    rows = _columns(saved["rows"], index).fillna({"validated": worst}).astype({"fold": int, "feasible": bool})
    tables = (_columns(saved[name], index) for name in ("decisions", "forecasts", "residuals"))
    return HeldOutRows._make([rows, *tables, tuple(saved["notes"])])


def _study(saved: Saved) -> Study:
    worst = -math.inf if saved["maximize"] else math.inf
    index = _index([next(iter(row.values())) for row in saved["baselines"]])
    baselines = pd.DataFrame(saved["baselines"], index)[["no_features", "perfect_foresight"]].astype(float)
    is_played = baselines["no_features"].notna().any()
    if is_played:
        baselines = baselines.fillna({"no_features": worst})
    trials = {name: _trial(own, index, worst) for name, own in saved["trials"].items()}
    table = _table(saved["table"], ["candidate"]).set_axis(pd.Index(list(trials), object, name="candidate"))
    names = {str(row["candidate"]): name for row, name in zip(saved["table"], trials, strict=True)}
    outcomes = next(iter(trials.values())).forecasts[[]]
    for trial in trials.values():
        if trial.forecasts.notna().all(axis=None):
            outcomes = trial.forecasts + trial.residuals
    period = period_of(index) if index.dtype.kind == "M" and saved["unit"] != "horizon" else saved["unit"]
    broken: dict[str, tuple[str, ...]] = {}
    for row in saved["violations"]:  # all that a file from before there were limits has
        if row["broken"]:
            broken[str(row["candidate"])] = (*broken.get(str(row["candidate"]), ()), row["constraint"])
    found: dict[str, Any] = {one.name: saved.get(one.name) for one in fields(Study)}
    found |= {
        "best": table.index[0],
        "tied": list(table.index[table["status"] == "tied"]),
        "table": table.fillna({"validated": worst, "optimization_error": math.inf}),
        "tests": _table(saved["tests"], ["candidate", "test"]).rename(index=names, level=0),
        "violations": _table(saved["violations"], ["candidate", "constraint"], COLUMNS),
        "limits": {name: saved_limits(own) for name, own in saved.get("limits", {}).items()},
        "broken": saved.get("broken", broken),
        "pairs": _table(saved["pairs"], PAIR_COLUMNS[:2], PAIR_COLUMNS[2:]).rename(index=names),
        "trials": trials,
        "baselines": baselines,
        "no_features": _number(saved["no_features"], worst if is_played else math.nan),
        "perfect_foresight": _number(saved["perfect_foresight"]),
        "final": saved["final"] and _final(saved["final"], worst),
        "current": saved.get("current") and _trial(saved["current"], index, worst),
        "outcomes": _columns(saved["outcomes"], index) if "outcomes" in saved else outcomes,
        "scope": Scope(**saved.get("scope", {"period": period})),
    }
    study = Study(**found)
    savings = _table(saved["savings"], ["against"], Saving._fields) if "savings" in saved else _savings(study)
    return replace(study, savings=savings)


def _final(saved: Saved, worst: float) -> FinalScore:
    return FinalScore(
        objective=_number(saved["objective"], worst),
        lower=_number(saved["lower"]),
        upper=_number(saved["upper"]),
        infeasible=saved["infeasible"],
        values=pd.Series([_number(row["validated"], worst) for row in saved["values"]]),
        violations=_table(saved["violations"], ["constraint"], COLUMNS),
        limits=saved_limits(saved.get("limits")),
    )


def _savings(study: Study) -> pd.DataFrame:
    """From the rows of a file that has none. It lacks what groups, controls or a user's risk would need."""
    alone = study.baselines["no_features"].to_numpy()
    if isinstance(study.risk, str) or "groups" in study.split or study.reference or np.isnan(alone).all():
        return as_table({})
    sign = -1 if study.maximize else 1
    fold = study.trials[study.best].rows["fold"].to_numpy()
    unit = pd.factorize(study.baselines.index, sort=True)[0]
    dependence = Dependence(unit, fold, ordered=True, crossed="forward" not in study.split)
    evidence = Evidence(dependence, study.risk and study.risk.in_units(sign))
    best, *others = sign * study.values[[study.best, *study.tied]].to_numpy().T
    return as_table({HISTORY: saving(sign * alone, best, others, evidence, study.confidence, sign)})


@dataclass(frozen=True, eq=False, repr=False)
class _SavedEvaluation(Evaluation):
    """A file has the rates of violation, and the limits' values, but not the periods behind them."""

    saved: Sequence[Saved] = ()
    measured: LimitValues = field(default_factory=LimitValues)
    missed: Sequence[str] = ()

    @property
    def limits(self) -> LimitValues:
        return self.measured

    def broken(self) -> list[str]:
        return list(self.missed) if self.measured else super().broken()

    @property
    def violations(self) -> Violations:
        names = ("name", "rate", "interval", "allowed", "count")
        return Violations(
            Violation(**{name: one[name] for name in names}, confidence=self.confidence) for one in self.saved
        )


def _backtest(saved: Saved, risk: Risk | str | None) -> Backtest:
    index = _index(saved["index"])
    periods = pd.DataFrame(saved["periods"], index).astype({"value": float, "predicted": float})
    is_scored = periods["status"] != "unobserved"
    periods.loc[is_scored & periods["value"].isna(), "value"] = -math.inf if saved["maximize"] else math.inf
    scored = periods[is_scored]
    evaluation = _SavedEvaluation(
        values=scored["value"].to_numpy(),
        weights=np.ones(len(scored)) / max(len(scored), 1),
        feasible=(scored["status"] == "feasible").to_numpy(),
        exact=False,
        confidence=saved["confidence"],
        dependence=Dependence.in_order(len(scored)),
        saved=saved["violations"],
        measured=saved_limits(plain(saved.get("limits"))),
        missed=saved.get("broken", ()),
    )
    rivals = {name: saved.get(name) for name in ("baseline", "current", "history_alone")}
    return Backtest(
        periods=periods,
        decisions=_columns(saved["decisions"], index),
        states=_columns(saved["states"], index),
        final_state=pd.Series(saved["final_state"], dtype=float),
        evaluation=evaluation.under(risk if isinstance(risk, Risk) else None, saved["maximize"]),
        horizon=saved["horizon"],
        maximize=saved["maximize"],
        notes=tuple(saved["notes"]),
        leftover=saved.get("leftover", math.nan),
        outcomes=_columns(saved["outcomes"], index) if "outcomes" in saved else None,
        scope=Scope(**saved.get("scope", {"period": period_of(index)})),
        **{name: own and _backtest(own, risk) for name, own in rivals.items()},
    )
