"""A small instance to vary, and a dense view of a problem to compare."""

import numpy as np

CORE = """\
NAME shop
ROWS
 N COST
 L CAP
 L STOCK
 G DEMAND
 E MIX
COLUMNS
 X1 COST 1 CAP 1
 X1 STOCK -1
 X2 COST 2 CAP 1
 Y1 COST -3 STOCK 1
 Y1 DEMAND 1 MIX 2
 Y2 COST 5 DEMAND 1
RHS
 B CAP 10 DEMAND 4
 B MIX 6
RANGES
 R DEMAND 3
BOUNDS
 UP BND Y2 8
ENDATA
"""
TIME = """\
TIME shop
PERIODS
 X1 CAP ONE
 Y1 STOCK TWO
ENDATA
"""
BLOCKS = """\
BLOCKS DISCRETE
 BL A TWO 0.25
 B DEMAND 5 MIX 7
 Y1 COST -4
 BL A TWO 0.75
 B DEMAND 2
"""


def write(folder, stoch=BLOCKS, core=CORE, time=TIME):
    (folder / "shop.cor").write_text(core)
    (folder / "shop.tim").write_text(time)
    (folder / "shop.sto").write_text(f"STOCH shop\n{stoch}ENDATA\n")
    return folder


def dense(problem, xi):
    """Both stages as one model at this value of ξ, in the user's sense."""
    xi = np.asarray(xi, float)
    stages = problem.first, problem.second

    def full(matrix):
        array = np.zeros(matrix.shape)
        array[matrix.row, matrix.column] = matrix.values.at(xi)
        return array

    model = {
        name: np.concatenate([getattr(stage, name).at(xi) for stage in stages])
        for name in ("cost", "lower", "upper", "row_lower", "row_upper")
    }
    corner = np.zeros((problem.first.matrix.shape[0], problem.second.matrix.shape[1]))
    return model | {
        "cost": problem.sign * model["cost"],
        "offset": problem.sign * problem.offset.at(xi)[0],
        "integer": np.concatenate([stage.integer for stage in stages]),
        "matrix": np.block(
            [[full(problem.first.matrix), corner], [full(problem.technology), full(problem.second.matrix)]]
        ),
    }
