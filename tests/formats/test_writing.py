import csv

import cvxpy as cp
import highspy
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal
from random_programs import random_program
from scipy import stats

import leopt
from leopt.core.program import extensive_form


def round_trip(problem, distribution, path, **options):
    leopt.write_smps(problem, distribution, path, **options)
    return leopt.read_smps(path)


def highs_on(path):
    highs = highspy.Highs()
    highs.silent()
    assert highs.readModel(str(path)) != highspy.HighsStatus.kError
    highs.run()
    return highs


def test_every_public_instance_comes_back(data, tmp_path):
    with (data / "smps" / "INDEX.tsv").open() as stream:
        index = list(csv.DictReader(stream, delimiter="\t"))
    for row in index:
        if row["stages"] != "2" or "CHANCE" in row["sections"]:
            continue
        pair = leopt.read_smps(data / "smps" / row["name"], maximize=row["sense"].startswith("max"))
        again = round_trip(*pair, tmp_path / row["name"])
        assert (again[0].maximize, again[1].size) == (pair[0].maximize, pair[1].size), row["name"]
        forms, names = [], []
        for problem, distribution in (pair, again):
            form = extensive_form(problem, problem.outcomes(distribution.sample(3, 0)), np.full(3, 1 / 3))
            order = np.lexsort([form.row, form.column])
            order = order[form.value[order] != 0]
            forms.append(
                vars(form) | {name: getattr(form, name)[order] for name in ("row", "column", "value")}
            )
            names.append(
                [(own.variables.names, own.constraints.names) for own in (problem.first, problem.second)]
            )
        assert names[0] == names[1], row["name"]
        for name, values in forms[0].items():
            assert_allclose(forms[1][name], values, rtol=1e-14, err_msg=f"{row['name']}: {name}")
    assert (tmp_path / "ssn" / "ssn.sto").stat().st_size < 50_000


@pytest.mark.parametrize("independent", [False, True])
def test_random_programs_keep_their_optimum(independent, tmp_path):
    checked = 0
    for seed in range(40):
        program = random_program(seed, most_scenarios=3, integers=seed % 3 == 0)
        distribution = program.scenarios
        if independent:
            distribution = leopt.Independent(
                [leopt.Scenarios(own, program.weights) for own in program.outcomes.T]
            )
            program.outcomes, program.weights = (
                distribution.enumerate().values,
                distribution.enumerate().weights,
            )
        again = round_trip(program.problem, distribution, tmp_path / "a.cor")
        if not np.isfinite(optimum := program.optimum()):
            with pytest.raises(leopt.InfeasibleError if optimum > 0 else leopt.UnboundedError):
                leopt.solve(*again)
            continue
        assert leopt.solve(*again).objective == pytest.approx(optimum, rel=1e-5, abs=1e-6)
        leopt.write_mps(program.problem, distribution, tmp_path / "b.mps")
        assert highs_on(tmp_path / "b.mps").getObjectiveValue() == pytest.approx(optimum, rel=1e-4, abs=1e-6)
        checked += 1
    assert checked > 15


def test_bounds_through_files(tmp_path):
    x = cp.Variable(name="x", integer=True, bounds=[None, 1])
    flag, count = cp.Variable(name="flag", boolean=True), cp.Variable(name="count", integer=True, nonneg=True)
    debt = cp.Variable(name="debt", bounds=[None, -2])
    model = cp.Problem(cp.Maximize(7 - x + flag + count + debt), [x >= -10, count <= 5.5])
    problem, nothing = leopt.from_cvxpy(model, [x, flag, count, debt], []), np.zeros((1, 0))
    again, distribution = round_trip(problem, nothing, tmp_path / "a.cor.gz")
    assert leopt.solve(again, distribution).decision == {"x": -10, "flag": 1, "count": 5, "debt": -2}
    assert_equal(
        [again.first.lower.base, again.first.upper.base], [problem.first.lower.base, problem.first.upper.base]
    )
    leopt.write_mps(problem, nothing, tmp_path / "b.mps")
    assert highs_on(tmp_path / "b.mps").getObjectiveValue() == 21


@pytest.fixture
def wind():
    bid = cp.Variable(2, name="day ahead", bounds=[0, 100])
    output, price = cp.Parameter(2, name="wind", nonneg=True), cp.Parameter(name="price", nonneg=True)
    fee = cp.Parameter(name="fee")
    profit = (
        fee * cp.sum(bid)
        - price * cp.pos(cp.sum(bid) - cp.sum(output))
        - cp.sum(cp.abs(bid - output))
        + price
    )
    labels = dict.fromkeys(["day ahead", "wind"], ("north " * 60 + "é", "north " * 60 + "x"))
    return leopt.from_cvxpy(cp.Problem(cp.Maximize(profit)), bid, [output, price], labels)


def test_shared_entries_stay_independent_and_names_become_safe(wind, tmp_path):
    parts = [leopt.Scenarios(values, [1, 2, 3]) for values in ([10, 30, 70], [5, 20, 50], [1, 4, 9])]
    distribution, known = leopt.Independent(parts), {"fee": 3}
    written = leopt.write_smps(wind, distribution, tmp_path / "out", known=known)
    again = leopt.read_smps(tmp_path / "out")
    assert [part.size for part in again[1].parts] == [3, 3, 3]
    expected = leopt.solve(wind, distribution, known=known)
    solution = leopt.solve(*again)
    assert solution.objective == pytest.approx(expected.objective)
    decision = {written.renamed[name]: value for name, value in solution.decision.items()}
    assert leopt.evaluate(wind, decision, distribution, known=known).mean == pytest.approx(expected.objective)
    assert max(len(word.encode()) for word in written.files[0].read_text("utf-8").split()) < 255
    leopt.write_mps(wind, distribution, tmp_path / "a.mps", known=known)
    assert highs_on(tmp_path / "a.mps").getObjectiveValue() == pytest.approx(expected.objective)


@pytest.mark.parametrize("name", ["RHS", "UP", "name", "*x", "$", "MARKER", "OBJ", "SC", "BND", "y@0", "MAX"])
def test_names_that_mps_reserves(name, tmp_path):
    x, d = cp.Variable(name=name, nonneg=True), cp.Parameter(2, name="d")
    y = cp.Variable(name="y", bounds=[0, d[1]])
    model = cp.Problem(cp.Minimize(x + 3 * y), [(d[0] * x + y >= 4).set_label(name)])
    problem, days = leopt.from_cvxpy(model, x, d), [[1, 2], [2, 9]]
    leopt.write_mps(problem, days, tmp_path / "a.mps")
    assert highs_on(tmp_path / "a.mps").getObjectiveValue() == pytest.approx(4)
    assert leopt.solve(*round_trip(problem, days, tmp_path / "b")).objective == pytest.approx(4)


def test_continuous_entries_keep_their_distribution(tmp_path):
    x, d = cp.Variable(name="x", nonneg=True), cp.Parameter(3, name="d")
    cost = (3 - 2 * d[1]) * x + 9 * cp.pos(5 - 2 * d[0] - x) + cp.pos(d[2] - x) + cp.pos(d[2] + 3 * x)
    problem = leopt.from_cvxpy(cp.Problem(cp.Minimize(cost)), x, d)
    distribution = {"d[2]": stats.norm(1, 4), "d[0]": leopt.Normal(1, 3), "d[1]": stats.uniform(-1, 2)}
    again, read = round_trip(problem, distribution, tmp_path)
    one = leopt.evaluate(problem, [2], leopt.core.as_distribution(distribution).sample(3000, 0))
    other = leopt.evaluate(again, [2], read.sample(3000, 1))
    assert stats.ks_2samp(one.values, other.values).pvalue > 0.01


def test_refusals_leave_no_file(wind, tmp_path):
    x, d = cp.Variable(2, name="x", bounds=[0, 1]), cp.Parameter(name="d")

    def problem(cost):
        return leopt.from_cvxpy(cp.Problem(cp.Minimize(cost)), x, d)

    for model, distribution, message in [
        (problem(cp.sum_squares(x - d)), [1, 2], "sum_squares.*conic"),
        (problem(d * cp.sum(x)), leopt.Normal(0, 1), r"d is continuous and multiplies x\[0\], x\[1\]"),
        (problem(d * cp.sum(x)), stats.gamma(2), "gamma.*sample"),
        (problem(d * cp.sum(x)), [1e25, -1e25], "counts as infinite"),
        (wind, [[1, 2, 3]], "No value for the known parameter fee"),
        (wind.given({"fee": 1}), [[1, 2, -3]], "price = -3.*declared range"),
    ]:
        with pytest.raises(leopt.LeoptError, match=message) as refusal:
            leopt.write_smps(model, distribution, tmp_path / "a.cor")
        assert "--" not in str(refusal.value)
    with pytest.raises(leopt.InputError, match="past the limit"):
        leopt.write_mps(wind, np.ones((2_000_000, 3)), tmp_path / "a.mps", known={"fee": 1})
    assert not list(tmp_path.iterdir())


def test_inputs_are_not_overwritten(wind, tmp_path):
    pair = round_trip(wind, [[1, 2, 3], [4, 5, 6]], tmp_path / "a.mps", known={"fee": 1})
    for write, name in ((leopt.write_smps, "a.cor"), (leopt.write_mps, "a.mps")):
        with pytest.raises(leopt.InputError, match="is an input"):
            write(*pair, tmp_path / name)
