"""The public instances, against their index and against HiGHS's own MPS reader."""

import csv
import re
import shutil

import highspy
import numpy as np
import pytest
from numpy.testing import assert_equal
from scipy import sparse

from leopt import read_smps


@pytest.fixture(scope="module")
def index(data):
    with (data / "smps" / "INDEX.tsv").open() as stream:
        return [row | {"path": data / "smps" / row["name"]} for row in csv.DictReader(stream, delimiter="\t")]


def has_two_stages(row):
    return row["stages"] == "2"


def test_shapes_and_counts_match_the_index(index):
    for row in filter(has_two_stages, index):
        problem, distribution = read_smps(row["path"])
        first, second = problem.first, problem.second
        shapes = ";".join("{}x{}".format(*stage.matrix.shape) for stage in (first, second))
        integers = f"{first.integer.sum()};{second.integer.sum()}".replace("0;0", "no", first.is_linear)
        entries = {
            "h": {*second.row_lower.entry, *second.row_upper.entry},
            "T": problem.technology.values.entry,
            "W": second.matrix.values.entry,
            "q": second.cost.entry,
            "c": first.cost.entry,
        }
        random = {f"{block}:{len(own)}" for block, own in entries.items() if len(own)} or {"none"}
        size = float(row["scenarios"].replace("continuous", "inf"))
        assert (shapes, integers) == (row["rows_x_columns"], row["integers"]), row["name"]
        assert random == set(row["random"].split()), row["name"]
        assert float(distribution.size) == pytest.approx(size, rel=0.05 * (size > 1e7)), row["name"]
        assert any("rescaled" in note for note in problem.notes) == ("probs sum" in row["quirks"]), row[
            "name"
        ]


def test_cores_agree_with_highs(index, tmp_path):
    (tmp_path / "a.sto").write_text("STOCH\nENDATA\n")
    for row in filter(has_two_stages, index):
        shutil.copyfile(next(row["path"].glob("*.cor")), tmp_path / "a.mps")
        shutil.copyfile(next(row["path"].glob("*.tim")), tmp_path / "a.tim")
        problem, _ = read_smps(tmp_path)
        highs = highspy.Highs()
        highs.silent()
        # HiGHS takes a header with a set's name, "RHS RIGHT", for data.
        (tmp_path / "a.mps").write_bytes(re.sub(rb"(?m)^RHS .*", b"RHS", (tmp_path / "a.mps").read_bytes()))
        highs.readModel(str(tmp_path / "a.mps"))
        lp, stages = highs.getLp(), (problem.first, problem.second)
        expected = {
            "cost": lp.col_cost_,
            "lower": lp.col_lower_,
            "upper": lp.col_upper_,
            "row_lower": lp.row_lower_,
            "row_upper": lp.row_upper_,
        }
        for name, values in expected.items():
            assert_equal(np.concatenate([getattr(stage, name).base for stage in stages]), values, row["name"])
        integer = [kind == highspy.HighsVarType.kInteger for kind in lp.integrality_] or False
        assert_equal(np.concatenate([stage.integer for stage in stages]), integer, row["name"])
        assert [name for stage in stages for name in stage.variables.names] == lp.col_names_
        first, technology, recourse = (
            sparse.coo_array((matrix.values.base, (matrix.row, matrix.column)), matrix.shape)
            for matrix in (problem.first.matrix, problem.technology, problem.second.matrix)
        )
        ours = sparse.block_array([[first, None], [technology, recourse]])
        theirs = sparse.csc_array((lp.a_matrix_.value_, lp.a_matrix_.index_, lp.a_matrix_.start_), ours.shape)
        assert abs(ours - theirs).max() <= 1e-9, row["name"]  # HiGHS drops smaller entries
