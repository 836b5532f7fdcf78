"""`check_translation` finds faults that are put into the translation, and finds none in a right one."""

import math
import pickle
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest

import leopt
from leopt.core import SolverError
from leopt.modeling import compiler, piecewise
from leopt.modeling.cvxpy import constraints, leaves, linear
from leopt.modeling.cvxpy.translator import Translator
from leopt.modeling.forms import Form
from leopt.solvers.gate import atom_values
from leopt.solvers.gate.translation import TranslationError, check_translation

DAYS = np.array([[20.0, 30], [35, 25], [25, 40]])


def check(problem, decision, outcomes, **options):
    outcomes = np.reshape(outcomes, (len(outcomes), -1)).astype(float)
    weights = np.full(len(outcomes), 1 / len(outcomes))
    check_translation(problem, np.ravel(decision), outcomes, weights, **options)


def solve_and_check(problem, outcomes, **options):
    solution = leopt.solve(problem, leopt.Scenarios(outcomes), **options)
    check(problem, solution.decision.vector, outcomes)
    return solution


def bakery():
    order = cp.Variable(2, nonneg=True, name="order")
    trays = cp.Variable(integer=True, bounds=[0, 9], name="trays")
    bought = cp.Variable(2, bounds=[None, 6], name="bought")
    demand = cp.Parameter(2, nonneg=True, name="demand")
    price = cp.Parameter(2, name="price", value=[12.0, 15.0])
    profit = price @ cp.minimum(order + bought, demand) - 3 * cp.sum(order) - [9, 20] @ bought - trays
    rules = [
        (cp.sum(order) <= 10 * trays).set_label("oven"),
        (cp.norm(cp.vstack([order, bought]), 2, axis=0) <= 33).set_label("van"),
        bought >= 0,
        cp.SOC(90 - order[0], cp.vstack([order, demand])[0]).set_label("cone"),
    ]
    return leopt.from_cvxpy(
        cp.Problem(cp.Maximize(profit - cp.sum_squares(bought) / 9), rules), [order, trays], demand
    )


def wrap(monkeypatch, owner, name, change):
    """Pass each result of a function through `change`."""
    original = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *arguments: change(original(*arguments)))


def scaled(form, factor):
    return Form(form.shape, form.index, form.coefficient * factor)


def sums_too_large(monkeypatch):
    rule = linear.RULES[cp.Sum]
    monkeypatch.setitem(linear.RULES, cp.Sum, lambda *arguments: scaled(rule(*arguments), 1 + 1e-6))


def left_out(label):
    def inject(monkeypatch):
        original = Translator.constrain

        def constrain(self, constraint, atom=None):
            if constraint.label != label:
                original(self, constraint, atom)

        monkeypatch.setattr(Translator, "constrain", constrain)

    return inject


def kink(factor):
    return lambda patch: wrap(patch, piecewise, "maximum", lambda form: scaled(form, factor))


def limits(change):
    def inject(monkeypatch):
        original = leaves.limits
        monkeypatch.setattr(
            leaves,
            "limits",
            lambda leaf: change(*original(leaf)) if leaf.name() == "bought" else original(leaf),
        )

    return inject


def continuous(monkeypatch):
    def relaxed(problem):
        return replace(problem, first=replace(problem.first, integer=np.zeros_like(problem.first.integer)))

    wrap(monkeypatch, compiler, "split", relaxed)


def crossed_cones(monkeypatch):
    wrap(monkeypatch, constraints, "_fibres", lambda fibres: fibres.T.reshape(fibres.shape))


@pytest.mark.parametrize(
    ("inject", "place"),
    [
        (sums_too_large, "the constraint `oven`"),
        (left_out("oven"), "the constraint `oven`"),
        (left_out("van"), "the constraint `van`"),
        (left_out("cone"), "the constraint `cone`"),
        (left_out(None), "the constraint `Inequality"),
        (kink(1.001), "the objective"),
        (kink(0.999), "the objective"),
        (limits(lambda lower, upper: (lower, upper - 1)), "the upper bound of bought"),
        (limits(lambda lower, upper: (lower, upper + np.inf)), "the upper bound of bought"),
        (limits(lambda lower, upper: (np.ones(2), upper)), "the lower bound of bought"),
        (continuous, "trays is an integer"),
        (crossed_cones, "the constraint `van`"),
    ],
)
def test_a_fault_is_named_whether_it_loosens_or_tightens(monkeypatch, inject, place):
    solve_and_check(bakery(), DAYS)
    inject(monkeypatch)
    with pytest.raises(TranslationError, match=place):
        check(bakery(), [25, 30, 6], DAYS)


def test_a_fault_in_the_cost_of_a_variable_that_stays_at_zero(monkeypatch):
    x = cp.Variable(nonneg=True, name="x")
    y = cp.Variable(nonneg=True, name="y")
    need = cp.Parameter(name="need")
    monkeypatch.setitem(linear.RULES, type(y / 2), lambda algebra, node, parts: scaled(parts[0], 2))
    problem = leopt.from_cvxpy(cp.Problem(cp.Minimize(x + y / 2), [x + y >= need]), x, need)
    with pytest.raises(TranslationError, match="the objective"):
        solve_and_check(problem, [4.0])


def test_an_atom_that_the_objective_pushes_the_wrong_way(monkeypatch):
    monkeypatch.setattr("leopt.modeling.formulation.Formulation.require", lambda *arguments: None)
    x = cp.Variable(bounds=[-1, 1], name="x")
    u = cp.Parameter(name="u")
    problem = leopt.from_cvxpy(cp.Problem(cp.Maximize(cp.pos(x - u)), [cp.pos(x - u) <= 5]), x, u)
    with pytest.raises(TranslationError, match="as you wrote it"):
        solve_and_check(problem, [0.5])


def test_a_cube_that_cvxpy_itself_cuts_off_at_zero():
    x = cp.Variable(bounds=[-1, 1], name="x")
    u = cp.Parameter(name="u")
    problem = leopt.from_cvxpy(cp.Problem(cp.Minimize((cp.abs(x) - u) ** 3)), x, u)
    with pytest.raises(TranslationError, match="the objective"):
        solve_and_check(problem, [2.0])


def test_a_fault_in_a_pyomo_model(monkeypatch):
    pyo = pytest.importorskip("pyomo.environ")
    m = pyo.ConcreteModel()
    m.demand = pyo.Param(mutable=True)
    m.rate = pyo.Param(mutable=True, initialize=0.5)
    m.x = pyo.Var(["north", "south"], bounds=(0, 9))
    m.cover = pyo.Constraint(["north", "south"], rule=lambda m, i: pyo.exp(m.rate) * m.x[i] >= m.demand)
    m.cost = pyo.Objective(expr=m.x["north"] ** 2 + abs(m.x["south"] - m.demand))
    problem = leopt.from_pyomo(m, m.x, m.demand)
    m.x["north"].fix(1)
    m.rate = 7
    solve_and_check(pickle.loads(pickle.dumps(problem)).given({"rate": 0.2}), [3.0, 4.0])
    assert m.x["south"].value is None
    monkeypatch.setattr("leopt.modeling.pyomo.expressions.Expander._function", lambda self, node: np.cos)
    with pytest.raises(TranslationError, match=r"the constraint `cover`\[south\]"):
        check(leopt.from_pyomo(m, m.x, m.demand), [1, 5], [3.0])


def test_the_snapshot_follows_given_and_pickling_and_no_other_change(monkeypatch):
    kink(2)(monkeypatch)
    problem = pickle.loads(pickle.dumps(bakery().given({"price": [10, 30]})))
    with pytest.raises(TranslationError):
        check(problem, [25, 30, 6], DAYS)
    check(problem, [25, 30, 6], DAYS, deadline=time.monotonic())
    for changed in (replace(problem, maximize=False), problem.map(lambda vector: vector.times(2.0))):
        assert changed.snapshot is None
        check(changed, [25, 30, 6], DAYS)


def test_the_users_objects_and_the_snapshot_leave_each_other_alone():
    weights = np.array([1.0, 2.0, 3.0])
    chosen = np.array([0, 2])
    x = cp.Variable(3, bounds=[0, 5], name="x")
    u = cp.Parameter(name="u", value=1.0)
    knee = cp.Parameter(nonneg=True, name="knee", value=0.5)
    model = cp.Problem(cp.Minimize(weights @ cp.huber(x - u, knee)), [x[chosen] >= 2])
    problem = leopt.from_cvxpy(model, x, u)
    weights[:] = 9
    chosen[:] = 1
    knee.value = 4.0
    point = np.array([3.0, 1.0, 2.0])
    with ThreadPoolExecutor(4) as pool:
        found = list(
            pool.map(lambda i: problem.snapshot.evaluate(point, [1.0], {"knee": i / 100}), range(99))
        )
    assert [values[0] for values in found] == pytest.approx([0.1 * i - 4e-4 * i * i for i in range(99)])
    assert found[0][-2:].tolist() == [1, 0]
    solve_and_check(problem, [1.0, 4.0])
    assert (x.value, u.value, knee.value) == (None, 1.0, 4.0)


def test_a_worker_needs_no_cvxpy_until_it_checks():
    program = "import pickle, sys; assert pickle.load(sys.stdin.buffer).rows and 'cvxpy' not in sys.modules"
    snapshot = bakery().snapshot
    snapshot.evaluate(np.ones(5), DAYS[0], {"price": np.ones(2)})
    subprocess.run([sys.executable, "-c", program], input=pickle.dumps(snapshot), check=True)


def test_a_failed_solve_leaves_the_rows_without_atoms_checked(monkeypatch):
    def fail(*arguments, **options):
        raise SolverError("no answer")

    monkeypatch.setattr(atom_values, "solve_program", fail)
    check(bakery(), [25, 30, 6], DAYS)
    sums_too_large(monkeypatch)
    with pytest.raises(TranslationError, match="oven"):
        check(bakery(), [25, 30, 6], DAYS)


BADLY_SCALED = """
cp.sum(cp.pos(e))
cp.norm1(e)
cp.max(e)
cp.sum_largest(cp.pos(e), 2)
cp.pos(penalty * cp.pos(e[0]) + cp.abs(e[1]) - unit)
-cp.sum(cp.minimum(x, u, big))
cp.sum(cp.pos(x - big * on))
cp.sum((e + big) - big)
cp.sum_squares(e)
cp.sum(cp.square(cp.pos(e)))
cp.sum(cp.square(e / unit))
cp.quad_form(e, np.diag([1e6, 1, 1e-4]))
cp.quad_form(x, cp.psd_wrap(np.outer([1, -1 / 3, 2 / 7], [1, -1 / 3, 2 / 7]).round(7)))
cp.norm(e)
cp.pnorm(e, 3.3)
cp.sum(cp.huber(e, unit))
cp.quad_over_lin(e, x[0])
-cp.sum(cp.sqrt(x))
-cp.sum(cp.sqrt(u))
-cp.sum(cp.power(x, 0.1))
-cp.geo_mean(cp.hstack([x, u]))
cp.sum(cp.power(x, 1.5))
cp.sum(cp.power(x, 2.2, approx=False))
cp.sum(cp.inv_pos(x))
-cp.sum(cp.log(x))
-cp.sum(cp.log1p(x))
-cp.sum(cp.entr(x))
cp.sum(cp.kl_div(x, u))
cp.sum(cp.exp(e / unit * 9))
cp.sum(cp.logistic(e))
cp.log_sum_exp(e)
u @ cp.multiply(u, cp.pos(e))
cp.sum(cp.multiply(u, cp.multiply(u, e)))
""".strip().splitlines()


def badly_scaled(seed):
    """A model, a decision with zeros and ties in it, and scenarios."""
    rng = np.random.default_rng(seed)
    unit = 10.0 ** rng.integers(-6, 10)
    penalty = 10.0 ** rng.choice([0, 3, 6, 9])
    big = 10.0 ** rng.choice([6, 9, 12])
    x = cp.Variable(3, nonneg=True, name="x")
    on = cp.Variable(3, boolean=True, name="on")
    y = cp.Variable(3, bounds=[0, unit], name="y")
    u = cp.Parameter(3, nonneg=True, name="u")
    names = {"cp": cp, "np": np, "x": x, "on": on, "u": u, "e": u - x - y}
    names |= {"unit": unit, "penalty": penalty, "big": big}
    dear, cheap, limited = (eval(source, names) for source in rng.choice(BADLY_SCALED, 3))
    cost = penalty * dear + cheap + cp.sum(x + on + 2 * y) + rng.choice([0, 1e9])
    rules = [x <= big * on, limited + y[0] <= rng.choice([unit, big])]
    chance = [leopt.Chance(x + y >= u, 0.6)] if seed % 3 == 0 else []
    problem = leopt.from_cvxpy(cp.Problem(cp.Minimize(cost), rules), [x, on], u, chance=chance)
    outcomes = unit * rng.choice([0, 1e-7, 1, 1.7, 3.1, 5.3], (3, 3))
    decision = unit * rng.choice([0, 1e-9, 1, 1.7, 2.9], 3)
    return problem, np.append(decision, rng.integers(0, 2, 3)), outcomes


@pytest.mark.parametrize("seed", [*range(60), 599, 1343, 10147, 15406, 18405])
def test_no_false_alarm_on_a_badly_scaled_model(seed):
    problem, decision, outcomes = badly_scaled(seed)
    assert check(problem, decision, outcomes, deadline=math.inf) is None


@pytest.mark.parametrize("risk", [leopt.CVaR(0.6), leopt.ChiSquare(0.2)])
def test_no_false_alarm_under_risk_and_chance(risk):
    x = cp.Variable(2, nonneg=True, name="x")
    u = cp.Parameter(2, name="u")
    model = cp.Problem(cp.Minimize(cp.sum(x) + 1e9 * cp.sum(cp.pos(x - 2 * u))), [x <= 99])
    problem = leopt.from_cvxpy(model, x, u, chance=leopt.Chance(x >= u, 0.6))
    assert solve_and_check(problem, DAYS).objective == pytest.approx(65)
    assert solve_and_check(leopt.from_cvxpy(model, x, u), DAYS, risk=risk).objective == pytest.approx(
        0, abs=1e-2
    )


RESUMED = """
import sys
import cvxpy as cp
import leopt
from scipy import stats

spare = [cp.Parameter() for _ in range(int(sys.argv[2]))]  # they shift CVXPY's serial numbers
order = cp.Variable(nonneg=True, name="order")
demand = cp.Parameter(name="demand")
rate = cp.Parameter(name="rate", value=0.5)
model = cp.Problem(cp.Minimize(order + 3 * cp.exp(rate) * cp.pos(demand - order)))
problem = leopt.from_cvxpy(model, order, demand)
leopt.solve(problem, leopt.Scenarios([1, 2]))
print(leopt.certify(problem, stats.uniform(50, 50), tolerance=0.05, checkpoint=sys.argv[1]).decision["order"])
"""


def test_a_checkpoint_resumes_in_a_new_process(tmp_path):
    """With no seed, only a resumed run can repeat the decision."""
    command = [sys.executable, "-c", RESUMED, str(tmp_path / "run.json")]
    first, second = (subprocess.run([*command, spare], check=True, capture_output=True) for spare in "07")
    assert float(first.stdout) == float(second.stdout)
