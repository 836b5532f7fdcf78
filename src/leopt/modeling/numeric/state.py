"""The `state=` argument of `from_builder`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from leopt.core import Floats, InputError, Integers, Layout, listing, located
from leopt.modeling.dynamics import state_items
from leopt.modeling.numeric.families import Families


class NextValues(NamedTuple):
    """The variables that a period hands on, in the order of the state's entries."""

    layout: Layout
    columns: Integers
    """In the catalog."""
    positions: Integers
    """Among the user's variables of the first stage and the second."""

    @staticmethod
    def of(state: Any, known: Layout, families: Families) -> NextValues:
        own = [*families.first, *families.second]
        blocks = []
        columns = [np.zeros(0, np.int64)]
        for name, rule in state_items(state):
            if name not in known.by_name:
                raise InputError(
                    f"state has the key {name!r}, but known has {listing(known.by_name) or 'none'}."
                )
            if not isinstance(rule, str):
                raise InputError(
                    f"state[{name!r}] must be the name of the variables that hold its next value."
                )
            block = known.by_name[name][0]
            with located(f"state[{name!r}]"):
                source, members = families.named(rule)
            keys = list(source.keys()) if block.labels and source.labels else range(source.size)
            blocks.append(block)
            columns.append(members[Layout([block]).match(keys, f"state[{name!r}]")])
        order = np.concatenate([one.members for one in own])
        found = np.concatenate(columns)
        return NextValues(Layout(blocks), found, order.argsort()[np.sort(order).searchsorted(found)])

    def evaluate(self, variables: Floats, outcome: Floats, known: Mapping[str, Floats]) -> Floats:
        return variables[self.positions]
