"""What `compare` found, as plain data in the user's own sense of the objective."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from leopt.core import Exportable, Risk
from leopt.core.limit import LimitValues
from leopt.selection.compare import text
from leopt.selection.scope import Scope
from leopt.selection.summary import Summary

TITLE = "Which candidate decides best?"


class HeldOutRows(NamedTuple):
    """One candidate on the held-out rows. Each table has a row for each, indexed as `Study.values` is."""

    rows: pd.DataFrame
    """`fold`, the `validated` and `predicted` objective, `simulated` (the objective in one scenario drawn
    from the row's own forecast) and `feasible`."""
    decisions: pd.DataFrame
    """A column for each first-stage entry."""
    forecasts: pd.DataFrame
    """A column for each uncertain entry: the scenarios' mean, at the controls that the row really had."""
    residuals: pd.DataFrame
    """The outcomes less the forecasts. Both are NaN for a candidate that only decides."""
    notes: tuple[str, ...]
    """Those of its last fold."""


class FinalScore(NamedTuple):
    """The winner on rows that had no part in the selection."""

    objective: float
    lower: float
    upper: float
    infeasible: float
    """The share of the rows."""
    values: pd.Series
    violations: pd.DataFrame
    """As `Study.violations`, with a row for each chance constraint."""
    limits: LimitValues = LimitValues()


@dataclass(frozen=True, eq=False, repr=False)
class Study(Exportable):
    """A comparison of candidates on held-out rows, as `compare` returns it.

    Print it for the verdict and the main tables, or call `to_html` for the report. Objectives are costs or
    profits, as the model has them.

    Attributes:
        best: The name of the candidate that was selected.
        tied: The other candidates that the evidence does not rule out, from better to worse.
        planner: The winner, fitted to every row but those of the final test.
        savings: A row for each rival, `"current"` and `"history"` (`no_features`). `saving` is how much
            better the winner did for each decision, where both were feasible. `lower` and `upper` are its
            interval, which allows for the winner's having been picked on these rows. `objective` is the
            rival's own, `infeasible` and `own_infeasible` count its and the winner's unpriced infeasible
            rows. `broken` names the chance constraints that the rival clearly breaks, and `failures`
            says how often it fails each. History alone has those only if it is a candidate too.
        table: A row for each candidate, from best to worst, with these columns.

            - `status`: `best`, `tied` (not ruled out) or `ruled out`.
            - `predicted`: the objective that its own scenarios promised.
            - `validated`, `lower`, `upper`: the objective on held-out rows, and its confidence interval.
            - `shortest_lower`, `shortest_upper`: the shortest interval around the share `confidence` of the
              held-out objectives.
            - `outcome_lower`, `outcome_upper`: the prediction interval for a new row, which is the shortest
              with Frey's correction. With under 39 values it reaches beyond them, as if their tails were
              exponential.
            - `optimization_error`, `optimization_lower`, `optimization_upper`: how much worse than the best
              it is, paired by row.
            - `generalization_error`, `generalization_lower`, `generalization_upper`: predicted less
              validated. Deng, Liu and Sen leave this undefined.
            - `infeasible`, `feasible_objective`: the share of rows with no feasible second stage or a broken
              first stage, and the objective on the others. One such row makes `validated` infinitely bad,
              unless `infeasible_cost` prices it.
            - `gap_closed`: its share of the way from `no_features` to `perfect_foresight`.
            - `flagged`, `failed_tests`: whether it fails a validation test, and which.
            - `tolerance`, `probability`: with controls, its statistical optimality.
            - `leftover`: with a `Multistage`, what its final state is worth above its first, for each period.
            - `wins`: with `selection="resampling"`, its share of the resamples.
        tests: A row for each candidate and validation test: the classical `statistic`, `p` and `rejected`
            (at `1 - confidence`), and the misfit's `size` and `checked_p`, which say whether it `failed`.
        violations: A row for each candidate and chance constraint: `rate`, `lower`, `upper`, `allowed` and
            `broken`.
        limits: For each candidate, a `LimitValue` for each `Limit` on the held-out rows.
        broken: For each candidate that clearly misses any, the names of those chance constraints and limits.
        pairs: A row for each pair of candidates, the `better` and the `worse`. `difference`, `lower` and
            `upper` say how much worse the second is where both are feasible. `paired_p` tests that,
            `adjusted_p` has Holm's correction, and `infeasible_p` is the corrected test on infeasibility.
            `separated` says whether the second is ruled out, and `wins` is the share of rows on which the
            first does better. `kruskal_h` and `kruskal_p` are Kruskal and Wallis's test.
        trials: Each candidate's `rows` (`fold`, `validated`, `predicted`, `simulated`, `feasible`),
            `decisions`, `forecasts` and `residuals` for each held-out row, from best to worst.
        current: The same for the current policy, if one was given.
        outcomes: What each held-out row was scored against, with any stand-ins.
        baselines: Each held-out row's objective with `no_features` and with `perfect_foresight`.
        no_features: The objective of deciding from history alone. With controls it is that of a regression
            on those alone, since history alone would deny that they have an effect.
        perfect_foresight: The objective of deciding with each outcome known.
        final: The winner's `objective`, `lower`, `upper`, `infeasible`, `values` and `violations` on the
            final test, if rows were kept for one.
        maximize: Whether the objective is a profit.
        risk: What the objectives measure, if not the mean.
        selection: How `best` was chosen: `"paired"` or `"resampling"`.
        confidence: The level of the intervals and tests.
        margin: A lead of at most this rules no candidate out.
        split: How the rows were held out, in words.
        unit: What one held-out decision is: a "row", a "date" of a long table, a "horizon" or a "period".
        reference: With controls, the model that says what each row would have shown under another decision.
        known: The known data. One that differs by row has a value for each held-out row.
        scope: The data, dates and units, and a sentence on each candidate.
        notes: What qualifies the result.
        seed: That of the call.
        versions: Of leopt and the libraries that it ran on.
    """

    best: Any
    tied: list[Any]
    table: pd.DataFrame
    tests: pd.DataFrame
    violations: pd.DataFrame
    limits: Mapping[Any, LimitValues]
    broken: Mapping[Any, tuple[str, ...]]
    pairs: pd.DataFrame
    trials: Mapping[Any, HeldOutRows]
    baselines: pd.DataFrame
    no_features: float
    perfect_foresight: float
    final: FinalScore | None
    planner: Any
    maximize: bool
    risk: Risk | None
    selection: str
    confidence: float
    margin: float
    split: str
    unit: str
    reference: str | None
    known: Mapping[str, Any]
    notes: tuple[str, ...]
    seed: int
    versions: Mapping[str, str]
    savings: pd.DataFrame
    current: HeldOutRows | None
    outcomes: pd.DataFrame
    scope: Scope

    @property
    def verdict(self) -> str:
        """The recommendation, the saving and the ranking, in plain words."""
        return " ".join([*text.sentences(self), *text.details(self)])

    def summary(self) -> Summary:
        """The verdict, the main figures as text, and the notes."""
        return text.summary(self)

    @property
    def noun(self) -> str:
        """What the objective is: a "profit" or a "cost"."""
        return "profit" if self.maximize else "cost"

    @property
    def objective_name(self) -> str:
        """The same with its measure, such as "mean cost"."""
        return f"{'mean' if self.risk is None else 'risk-adjusted'} {self.noun}"

    @property
    def values(self) -> pd.DataFrame:
        """The validated objective of each held-out row, with a column for each candidate."""
        columns = [trial.rows["validated"].to_numpy() for trial in self.trials.values()]
        return pd.DataFrame(columns, self.table.index, self.baselines.index).T

    @property
    def decisions(self) -> pd.DataFrame:
        """Each candidate's mean decision over the held-out rows."""
        return pd.DataFrame([trial.decisions.mean() for trial in self.trials.values()], self.table.index)

    def to_frame(self) -> pd.DataFrame:
        """A copy of `table`."""
        return self.table.copy()

    def _exported(self) -> dict[str, Any]:
        """Everything but `planner`."""
        names = ["verdict", *(field.name for field in fields(self) if field.name != "planner"), "decisions"]
        trials = {name: _by_column(trial) for name, trial in self.trials.items()}
        return {name: getattr(self, name) for name in names} | {
            "trials": trials,
            "current": self.current and _by_column(self.current),
            "outcomes": self.outcomes.to_dict("list"),
            "scope": asdict(self.scope),
        }

    def to_html(
        self,
        path: str | Path | None = None,
        *,
        title: str = TITLE,
        units: str | None = None,
        source: str | Path | None = None,
    ) -> str | None:
        """Write the report: one page that works offline, with no script.

        Args:
            path: The file, which is written whole or not at all.
            title: The page's heading.
            units: Those of the objective, in place of any that the result has.
            source: Likewise, what the page calls the data.

        Returns:
            The page's text if there is no `path`, and otherwise None.

        Raises:
            InputError: The file cannot be written, or exists and is not named `.html` or `.htm`.
        """
        from leopt.report.page import delivered, study_page

        return delivered(
            partial(study_page, replace(self, scope=self.scope.naming(units, source)), title), path
        )

    def __repr__(self) -> str:
        return self.summary().as_text()

    def _repr_html_(self) -> str:
        return self.summary().as_html()


def _by_column(trial: HeldOutRows) -> dict[str, Any]:
    """Its tables are long, and have the rows of `Study.baselines`, so each is a list for each column."""
    tables = ("rows", "decisions", "forecasts", "residuals")
    return {name: getattr(trial, name).to_dict("list") for name in tables} | {"notes": trial.notes}
