"""An MPS file."""

from os import PathLike
from pathlib import Path

import numpy as np

from leopt.formats.smps.build_problem import row_limits
from leopt.formats.smps.core_file import OBJECTIVE, CoreFile
from leopt.modeling.numeric.model import NumericModel, numbers


def read(path: str | PathLike[str]) -> NumericModel:
    core = CoreFile(Path(path))
    columns = range(len(core.columns))
    row, column = np.array(list(core.entries), np.int64).reshape(-1, 2).T
    row_lower, row_upper = row_limits(core)
    return NumericModel(
        variables=core.column_names,
        lower=numbers([core.lower.get(one) for one in columns], 0.0),
        upper=numbers([core.upper.get(one) for one in columns], np.inf),
        integer=np.isin(columns, list(core.integer)),
        rows=core.row_names,
        is_unnamed=np.array([name.startswith("_C") for name in core.row_names], bool),  # as PuLP writes them
        row_lower=row_lower,
        row_upper=row_upper,
        slot=np.append(0, row - OBJECTIVE),
        variable=np.append(0, column + 1),
        # The objective row's right-hand side is the constant with its sign turned.
        coefficient=np.array([-core.rhs.get(OBJECTIVE, 0.0), *core.entries.values()]),
        maximize=core.maximize,
        lists_every_variable=False,
        notes=core.notes,
    )
