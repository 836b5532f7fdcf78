"""`Method`: what an outsider's subclass may count on."""

import pickle
from dataclasses import replace

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from scipy import optimize, sparse

import leopt
from leopt.solvers.registry import METHODS

DEMAND = leopt.Normal([100, 60], [20, 10])
TABLE = DEMAND.sample(400, 0)
BUILT_IN = {
    **{name: method for name, method in METHODS.items() if name != "dual"},  # it needs integer recourse
    "sd": leopt.StochasticDecomposition("loose"),
    "sd, with options": leopt.StochasticDecomposition("loose", 600, 700, "independent"),
}
every_method = pytest.mark.parametrize("method", BUILT_IN.values(), ids=BUILT_IN)


def shop(kind="plain"):
    order = cp.Variable(2, nonneg=True, name="order", integer=kind == "integers")
    rush = cp.Variable(2, nonneg=True, name="rush")
    demand = cp.Parameter(2, name="demand")
    rows = [order + rush >= demand]
    rows += {
        "shared": [cp.sum(rush) <= 40],
        "infeasible": [order <= 10, rush <= 10],
    }.get(kind, [])
    chance = {
        "quantile": leopt.Chance(order[0] >= demand[0], 0.9),
        "joint chance": leopt.Chance(order >= demand, 0.9),
        "tying chance": leopt.Chance(rush <= 5, 0.9, approximation="cvar"),
    }.get(kind)
    price = -1 if kind == "unbounded" else 1
    model = cp.Problem(cp.Minimize(cp.sum(price * order + 4 * rush)), rows)
    return leopt.from_cvxpy(model, order, demand, chance=chance)


class Delegating(leopt.Method):
    def __init__(self, inner):
        self.inner = inner
        self.name = inner.name
        self.takes_risk = inner.takes_risk
        self.takes_chance = inner.takes_chance
        self.takes_limits = inner.takes_limits
        self.max_size = inner.max_size
        self.gives_cut_model = inner.gives_cut_model
        self.draws_samples = inner.draws_samples
        self.sampling = inner.sampling
        self.most_observations = inner.most_observations

    def unsupported(self, instance):
        return self.inner.unsupported(instance)

    def run(self, instance, settings):
        return self.inner.run(instance, settings)

    def decides_early(self, instance, settings):
        return self.inner.decides_early(instance, settings)

    def fallbacks(self, instance):
        return self.inner.fallbacks(instance)


def assert_same(method, call):
    """The same figures from the method and from its wrapper, or the same error. Returns them."""
    outcomes = []
    for given in (method, Delegating(method)):
        try:
            outcomes.append(call(given))
        except leopt.LeoptError as error:
            outcomes.append((type(error), str(error)))
    assert outcomes[0] == outcomes[1]
    return outcomes[0]


def figures(solution):
    names = "status", "objective", "bound", "method", "method_reason", "scenarios", "iterations", "notes"
    path = [iterate.objective for iterate in solution.iterates]
    return [*(getattr(solution, name) for name in names), *solution.decision.vector, *path]


def test_the_wrapper_forwards_all_that_a_method_declares():
    declared = {name for name in vars(leopt.Method) if not name.startswith("_")} - {"Result"}
    assert declared <= {*vars(Delegating), *vars(Delegating(leopt.Extensive()))}


# The model, its distribution, its risk measure, and the methods that take them.
SOLVES = {
    "table": ("plain", TABLE, None, "auto extensive lshaped interior separable sd"),
    "continuous": ("plain", DEMAND, None, "sd"),
    "shared recourse": ("shared", TABLE, None, "auto extensive lshaped interior sd"),
    "integers": ("integers", TABLE, None, "auto extensive lshaped separable"),
    "risk": ("plain", TABLE, leopt.CVaR(0.9), "auto extensive lshaped"),
    "quantile": ("quantile", TABLE, None, "auto extensive lshaped separable"),
    "joint chance": ("joint chance", DEMAND.sample(40, 0), None, "auto extensive lshaped separable"),
    "tying chance": ("tying chance", DEMAND.sample(40, 0), None, "auto extensive"),
    "infeasible": ("infeasible", TABLE, None, ""),
    "unbounded": ("unbounded", TABLE, None, ""),
}


@every_method
@pytest.mark.parametrize("case", SOLVES)
def test_a_wrapper_solves_as_what_it_wraps(case, method):
    kind, distribution, risk, takers = SOLVES[case]
    problem = shop(kind)
    found = assert_same(
        method, lambda given: figures(leopt.solve(problem, distribution, given, risk=risk, seed=0))
    )
    assert isinstance(found, list) == (method.name in takers.split())


def test_a_wrapper_refuses_too_many_scenarios_before_they_are_listed(monkeypatch):
    grid = leopt.Independent([leopt.Scenarios(np.arange(3000.0))] * 2)
    monkeypatch.delattr(leopt.Distribution, "enumerate")
    error, message = assert_same(leopt.Extensive(), lambda given: leopt.solve(shop(), grid, given))
    assert error is leopt.InputError
    assert "9,000,000 scenarios" in message


def test_a_wrapper_falls_back_as_auto_does(monkeypatch):
    run = leopt.Separable.run
    monkeypatch.setattr(leopt.Separable, "run", lambda *given: replace(run(*given), bound=0.0, gap=0.0))
    found = assert_same(METHODS["auto"], lambda given: figures(leopt.solve(shop(), TABLE, given)))
    assert found[0] == "optimal"
    assert found[3:5] == [
        "extensive",
        "It took over from 'separable', whose result did not pass leopt's checks.",
    ]


@every_method
def test_a_wrapper_certifies_as_what_it_wraps(method, monkeypatch):
    monkeypatch.setattr("leopt.assess.certify.schedule._FIRST_WORK", 1)

    def certified(given):
        found = leopt.certify(shop(), DEMAND, 0.002, method=given, seed=0)
        return [
            found.status,
            found.method,
            found.gap,
            found.samples,
            len(found.rounds),
            *found.decision.vector,
        ]

    assert assert_same(method, certified)[0] == "certified"


@every_method
def test_a_wrapper_replicates_as_what_it_wraps(method):
    def replicated(given):
        found = leopt.replicate(shop(), DEMAND, 2, given, sample_size=64, seed=0)
        return [found.objective, found.sample_size, *found.decision.vector]

    assert isinstance(assert_same(method, replicated), list) == (method.name in ("lshaped", "sd"))


@every_method
@pytest.mark.filterwarnings("ignore:The decision is not proved optimal")
def test_a_wrapper_prescribes_as_what_it_wraps(method):
    X = pd.DataFrame({"heat": np.linspace(0, 30, 60)})
    Y = TABLE.values[:60] + X.to_numpy()

    def decided(given):
        planner = leopt.Prescriber(shop(), leopt.Residuals(), method=given)
        return planner.fit(X, Y).decide(X[:3]).to_numpy().tolist()

    assert np.shape(assert_same(method, decided)) == (3, 2)


class WithSciPy(leopt.Method):
    name = "scipy"

    def unsupported(self, instance):
        return "takes no cones" if instance.problem.first.cones or instance.problem.second.cones else None

    def run(self, instance, settings):
        lp = instance.extensive_form()
        matrix = sparse.coo_array((lp.value, (lp.row, lp.column)), (len(lp.row_lower), len(lp.cost)))
        rows = matrix, lp.row_lower, lp.row_upper
        found = optimize.milp(lp.cost, integrality=lp.integer, bounds=(lp.lower, lp.upper), constraints=rows)
        if not found.success:
            raise leopt.InfeasibleError(found.message)
        bound = found.fun if found.mip_dual_bound is None else found.mip_dual_bound
        x = found.x[: len(instance.problem.first.cost)]
        return self.Result("optimal", x, objective=found.fun + lp.offset, bound=bound + lp.offset)


def test_a_new_method_needs_only_public_names():
    solution = leopt.solve(shop(), TABLE, WithSciPy())
    order = np.quantile(TABLE.values, 0.75, axis=0, method="inverted_cdf")
    optimum = order.sum() + 4 * np.maximum(TABLE.values - order, 0).sum(axis=1).mean()
    assert (solution.status, solution.method) == ("optimal", "scipy")
    assert solution.method_reason == "It is the method that was asked for."
    assert [solution.objective, solution.bound] == pytest.approx([optimum, optimum])


@pytest.mark.parametrize(
    ("kind", "risk", "message"),
    [
        ("plain", leopt.CVaR(0.9), "'scipy' takes no risk measure"),
        ("quantile", None, "'scipy' cannot take the chance constraint"),
        ("joint chance", None, "'scipy' cannot take the chance constraint"),
    ],
)
def test_a_method_is_never_handed_what_it_does_not_declare(kind, risk, message, monkeypatch):
    monkeypatch.setattr(WithSciPy, "run", lambda *given: pytest.fail("It was run."))
    for call in (leopt.solve, leopt.certify):
        with pytest.raises(leopt.ModelError, match=message):
            call(shop(kind), TABLE, method=WithSciPy(), risk=risk)


def test_a_method_s_word_that_there_is_no_optimum_is_checked(monkeypatch):
    with pytest.raises(leopt.InfeasibleError, match="demand"):
        leopt.solve(shop("infeasible"), TABLE, WithSciPy())
    with pytest.raises(leopt.UnboundedError, match="order"):
        leopt.solve(shop("unbounded"), TABLE, WithSciPy())
    monkeypatch.setattr(optimize, "milp", lambda *_, **__: optimize.OptimizeResult(success=False, message=""))
    solution = leopt.solve(shop(), TABLE, WithSciPy())
    assert solution.status == "limit"
    assert solution.objective == pytest.approx(leopt.evaluate(shop(), solution.decision, TABLE).mean)


def test_a_failure_of_auto_can_leave_a_worker(monkeypatch):
    def failing(*given):
        raise leopt.SolverError("It broke.")

    for kind in (leopt.Extensive, leopt.LShaped, leopt.Separable):
        monkeypatch.setattr(kind, "run", failing)
    monkeypatch.setattr("leopt.solvers.gate.rivals.Rivals.find_any", failing)
    with pytest.raises(leopt.SolverError) as error:
        leopt.solve(shop(), TABLE)
    assert str(pickle.loads(pickle.dumps(error.value))) == "It broke."


@pytest.mark.parametrize(
    ("kind", "count", "method", "reason"),
    [
        ("plain", 5, "extensive", "is small"),
        ("plain", 400, "separable", "recourse is simple"),
        ("shared", 400, "extensive", "too few scenarios"),
        ("shared", 20_000, "lshaped", "enough scenarios"),
        ("joint chance", 40, "extensive", "binary variables"),
        ("tying chance", 40, "extensive", "ties the scenarios"),
    ],
)
def test_auto_says_why_it_chose(kind, count, method, reason):
    solution = leopt.solve(shop(kind), DEMAND.sample(count, 0))
    assert solution.method == method
    assert reason in solution.method_reason
