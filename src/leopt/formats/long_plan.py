"""A plan in the long layout, as the record that `save` writes and `load` reads."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from leopt.core import Booleans, InputError
from leopt.core.long_layout import QUANTITY, VARIABLE

_BY_DECISION = (
    "status",
    "objective",
    "gap",
    "bound",
    "reduced_objective",
    "hull_binds",
    "limits",
    "steering",
)


def fingerprints(plan: pd.DataFrame, by: Sequence[Hashable]) -> dict[str, list[Any]]:
    """The label of each decision, which the columns `by` tell apart, and a sum over its rows in any order."""
    labels = pd.Series("", plan.index)
    for name in by:
        labels += plan[name].map(str) + " "
    codes, distinct = pd.factorize(labels)
    rows = pd.DataFrame(plan).assign(**{QUANTITY: plan[QUANTITY].astype(float)})
    sums = np.zeros(len(distinct), np.uint64)
    own = rows.iloc[:, : list(rows.columns).index(QUANTITY) + 1]  # a column that was added is no edit
    np.add.at(sums, codes, pd.util.hash_pandas_object(own, index=False).to_numpy())
    return {"labels": distinct.tolist(), "sums": [f"{total:x}" for total in sums.tolist()]}


def selected_attrs(plan: pd.DataFrame) -> tuple[dict[str, Any], Booleans]:
    """The `attrs` of the decisions that the plan still has, and which of those were edited."""
    attrs = dict(plan.attrs)
    decided = attrs.pop("checksum")
    has_columns = {*decided["by"], VARIABLE, QUANTITY} <= set(plan.columns)
    found = fingerprints(plan, decided["by"]) if has_columns else {"labels": [None]}
    at = pd.Index(decided["labels"]).get_indexer(found["labels"])
    if (at < 0).any():
        raise InputError(
            "These rows can no longer be matched with their statuses and objectives. Keep the dates and the "
            "columns that decide gave. For the decisions alone, use to_csv or to_parquet."
        )

    def kept(items: Sequence[Any]) -> list[Any]:
        return [items[position] for position in at]

    attrs |= {name: kept(attrs[name]) for name in _BY_DECISION if name in attrs}
    attrs["known"] = attrs["known"] | {name: kept(attrs["known"][name]) for name in attrs["known_per_row"]}
    return attrs, np.array(kept(decided["sums"])) != np.array(found["sums"])


def rows_record(plan: pd.DataFrame) -> dict[str, Any]:
    """The rows, with their columns' types."""
    table = pd.DataFrame(plan)
    return {
        "decisions": table.astype(object).where(table.notna(), None).to_dict("records"),
        "types": table.dtypes.astype(str).to_dict(),
    }


def saved_rows(record: Mapping[str, Any]) -> pd.DataFrame:
    """The table that `rows_record` describes."""
    table = pd.DataFrame(record["decisions"], columns=list(record["types"]), dtype=object)
    for name, kind in record["types"].items():
        values = table[name].convert_dtypes() if kind == "category" else table[name]
        table[name] = values.astype(kind).where(values.notna())
    return table
