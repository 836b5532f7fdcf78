import io
import subprocess
import sys
from itertools import product

import numpy as np
import pandas as pd
import pytest

import leopt
from leopt.report import box_plots

ROLES = {"x": "n", "colour": "method", "row": "features", "column": "p"}


@pytest.fixture
def table():
    cells = product([100, 10], [2, 1], [50, 5], ["b", "$x_{ $"], range(7))
    table = pd.DataFrame(cells, columns=["features", "p", "n", "method", "draw"])
    return table.assign(score=np.random.default_rng(0).lognormal(size=len(table)))


def test_each_median_is_drawn_in_its_own_panel_and_place(table):
    figure = box_plots(table, "score", log=True, **ROLES)
    figure.savefig(io.BytesIO())  # dollar signs that were read as mathematics would fail here
    for axes, ((features, p), panel) in zip(
        figure.axes, table.groupby(["features", "p"], sort=False), strict=True
    ):
        assert axes.get_title() == f"p = {p}, features = {features}"
        assert [label.get_text() for label in axes.get_xticklabels()] == ["n = 50", "n = 5"]
        assert axes.get_yscale() == "log"
        medians = sorted(tuple(line.get_xydata()[0]) for line in axes.lines)
        expected = panel.groupby(["n", "method"], sort=False)["score"].median()
        assert [height for _, height in medians] == pytest.approx(list(expected))


def test_bad_tables_are_named(table):
    with pytest.raises(leopt.InputError, match="no column 'cost'"):
        box_plots(table, "cost", **ROLES)
    with pytest.raises(leopt.InputError, match="positive"):
        box_plots(table, "draw", log=True, **ROLES)
    with pytest.raises(leopt.InputError, match="infinite"):
        box_plots(table.assign(score=np.inf), "score", **ROLES)


def test_matplotlib_loads_on_use_and_pyplot_never():
    code = """
import sys, pandas, leopt.report
assert "matplotlib" not in sys.modules
table = pandas.DataFrame([range(5)], columns=[*"abcde"])
leopt.report.box_plots(table, "a", x="b", colour="c", row="d", column="e")
assert "matplotlib.pyplot" not in sys.modules
"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
