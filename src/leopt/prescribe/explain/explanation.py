"""`Explanation`: what `Prescriber.explain` returns."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from leopt.core import Exportable, InputError, listing
from leopt.core.layout import label_text
from leopt.prescribe.explain.text import as_text

if TYPE_CHECKING:
    from leopt.prescribe.explain.override import Overrides

_TABLES = ("decisions", "forecasts", "effects", "limits")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Explanation(Exportable):
    """Why one decision is what it is. Print it for a short account, which shows the largest entries.

    Each table starts with the key columns of the long layout of `Prescriber.decide`.

    Attributes:
        period: The date that was decided, or the first of a horizon. Without dates, the row's name, or None.
        status: That of the solve, as in `Solution`.
        objective: The decision's mean profit or cost over its scenarios, or their risk value.
        maximize: Whether a higher objective is better.
        risk: The planner's risk measure, or None for the mean.
        decisions: A row for each entry: its `variable`, its `quantity`, and the chance that it falls
            `short`. That is the share of scenarios in which a little more of it would have been put to use.
            It is NaN for a control, a yes or no, and an entry that meets no uncertain amount. So it is in a
            model with a chance constraint, a `Limit` or whole numbers in its second stage.
        forecasts: A row for each uncertain entry: its `parameter`, the mean `forecast`, the range from
            `low` to `high`, and the `reference` that the effects start from.
        effects: A row for each uncertain entry and `cause`, whose `effect` is in the outcome's units. An
            entry's effects add up to its forecast less its reference. A feature has its `value` and its
            `usual` one, which is the median or the commonest category in that series' history.
        limits: A row for each constraint, bound or `Limit` that binds: the `limit`, its `slack` (NaN in the
            second stage), and its `price`, which is what the objective gains for each unit that it is eased.
            That was measured by easing it by `step` and solving again, with whole numbers kept whole. A
            `step` of 0 marks a shadow price, for which quantities count as divisible.
        confidence: The share of the scenarios that lie between `low` and `high`.
        keys: The names of the key columns.
        notes: Sentences about anything that deserves a look.
    """

    period: Any
    status: str
    objective: float
    maximize: bool
    risk: Any
    decisions: pd.DataFrame
    forecasts: pd.DataFrame
    effects: pd.DataFrame
    limits: pd.DataFrame
    confidence: float
    keys: tuple[Hashable, ...]
    notes: tuple[str, ...]
    _overrides: Overrides = field(repr=False)

    def __repr__(self) -> str:
        return as_text(self)

    def select(self, keys: Mapping[Any, Any] | None = None, /, **named: Any) -> Explanation:
        """The same for some keys only, as in `select(store=3, product=["tea", "rice"])`.

        Args:
            keys: Values by key column, for names that cannot be keywords.
            **named: A value, or a list of them, for each key column. `variable` is one too. Rows that do
                not have that key, such as a shared limit, are kept.

        Returns:
            A copy with fewer rows. Its objective and `cost_of` still cover the whole decision.

        Raises:
            InputError: There is no such column, or no row has the value.
        """
        tables = {name: getattr(self, name) for name in _TABLES}
        spellings = {str(name).casefold(): name for name in (*self.keys, "variable")}
        for asked, given in {**(keys or {}), **named}.items():
            key = asked if asked in self.keys else spellings.get(str(asked).casefold(), asked)
            if key not in (*self.keys, "variable"):
                names = listing(map(repr, (*self.keys, "variable")))
                raise InputError(f"There is no key {key!r}. The keys are {names}.")
            wanted = set(map(label_text, given if pd.api.types.is_list_like(given) else [given]))
            texts = {
                name: np.array([label_text(value) for value in table[key]], object)
                for name, table in tables.items()
                if key in table
            }
            present = dict.fromkeys(text for name, own in texts.items() for text in own)
            if absent := sorted(wanted.difference(present)):
                raise InputError(f"No row has the {key} {listing(absent)}. There are: {listing(present)}.")
            for name, own in texts.items():
                table = tables[name]
                is_kept = pd.Index(own).isin(wanted) | table[key].isna()
                tables[name] = table[is_kept].reset_index(drop=True)
        return replace(self, **tables)

    def cost_of(self, override: Any, *, replan: bool = False) -> float:
        """How much worse the objective gets if the decision is overridden, on the same forecast.

        Args:
            override: New quantities by entry, as in `{"tea": 40}`, `{(3, "tea"): 40}` or
                `{"order[3,tea]": 40}`, or by variable. A whole decision in any layout will do too. A control
                that is changed moves the forecast.
            replan: Choose the other entries again, except controls. By default they stay as they are.

        Returns:
            The profit that is lost or the cost that is added, in the objective's units.

        Raises:
            InputError: The override names no entry, or an entry cannot take its value.
            InfeasibleError: It breaks a constraint, which the error names.
        """
        return self._overrides.cost(override, replan)

    def to_frame(self) -> pd.DataFrame:
        """The table of `decisions`."""
        return self.decisions.copy()

    def _exported(self) -> dict[str, Any]:
        exported = super()._exported()
        for name in _TABLES:
            table = exported[name]
            exported[name] = table.astype(object).where(table.notna(), None).to_dict("records")
        return exported
