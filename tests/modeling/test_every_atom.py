"""Every atom, attribute and constraint of CVXPY gives CVXPY's own optimum, or a clear refusal."""

import importlib
import inspect
import pickle
import pkgutil
import re
import warnings
import zlib

import cvxpy as cp
import numpy as np
import pytest
from cvxpy.atoms.atom import Atom
from modeling import cvxpy_cases as cases
from modeling.cvxpy_cases import ROLES, SCENARIOS, Case, lines
from modeling.differential import REFUSALS, ROUNDS, assert_agreement

import leopt

SUPPORTED = lines(cases.AFFINE, cases.NONLINEAR)
ATOMS = SUPPORTED + lines(cases.OF_KNOWN_DATA, cases.NEVER)
# CVXPY makes these only while it reduces a model, or only as bases of others.
INTERNAL = {"SymbolicQuadForm", "SvecPSD"}

pytestmark = pytest.mark.filterwarnings(
    "ignore::UserWarning", "ignore::FutureWarning", "ignore::DeprecationWarning"
)


def seeds(source, role):
    return [zlib.crc32(f"{source} {role} {turn}".encode()) for turn in range(ROUNDS)]


def buildable(build, seed, role):
    """The first seed from this one whose shapes and axes CVXPY accepts, or None."""
    for attempt in range(seed, seed + 20):
        try:
            build(Case(attempt, role))
        except Exception:
            continue
        return attempt
    return None


def cvxpy_optimum(build, seed, role):
    """Of the extensive form, with numbers for the parameters. None if CVXPY has no clear answer."""
    decided = []
    try:
        with warnings.catch_warnings(action="ignore"):
            models = [build(Case(seed, role, scenario, decided)) for scenario in range(SCENARIOS)]
            mean = sum(model.objective.expr for model in models) / SCENARIOS
            whole = cp.Problem(
                type(models[0].objective)(mean), [c for one in models for c in one.constraints]
            )
            is_mixed = whole.is_mixed_integer()
            options = {"solver": cp.HIGHS, "mip_rel_gap": 0} if is_mixed else {"solver": cp.CLARABEL}
            whole.solve(canon_backend="SCIPY", **options)
    except Exception:
        return None
    if whole.status == cp.INFEASIBLE:
        return "infeasible"
    return whole.value if whole.status == cp.OPTIMAL and np.isfinite(whole.value) else None


def compare(build, seed, role, may_refuse):
    case = Case(seed, role)
    model = build(case)
    expected = cvxpy_optimum(build, seed, role)
    try:
        problem = leopt.from_cvxpy(model, case.first, case.uncertain)
        known = {name: case.known[name] for name in problem.parameters.by_name}
        problem = pickle.loads(pickle.dumps(problem)).given(known)
    except REFUSALS:
        if may_refuse or expected is None:
            return
        raise
    assert_agreement(problem, np.hstack(case.outcomes), expected)


def compare_atom(source, seed, role):
    seed = buildable(lambda case: case.value(source), seed, role)
    if seed is None:
        assert role not in ("first", "known") or source not in SUPPORTED
        return
    sample = Case(seed, role, 0).value(source)
    sign = -1 if sample.is_concave() and not sample.is_convex() else 1
    is_data = role in ("known", "constant")
    is_taken = source in SUPPORTED or (is_data and source not in lines(cases.NEVER))
    # A nonlinear function of uncertain data must be convex where it stands, which a number need not be.
    may_refuse = not is_taken or (role in ("uncertain", "nested") and source not in lines(cases.AFFINE))
    compare(lambda case: case.around(case.value(source), sign), seed, role, may_refuse)


@pytest.mark.parametrize("source", ATOMS)
def test_atom(source):
    for role in ROLES:
        for seed in seeds(source, role):
            compare_atom(source, seed, role)


@pytest.mark.parametrize("source", lines(cases.CONSTRAINTS, cases.REFUSED_CONSTRAINTS))
def test_constraint(source):
    def build(case):
        slack = case.variable("second", case.shape, bounds=[0, 99])
        return case.model(case.weighted(slack, 1, 2), [case.value(source, slack=slack)])

    for role in ROLES[:6]:
        for seed in seeds(source, role):
            seed = buildable(build, seed, role)
            assert seed is not None
            compare(build, seed, role, may_refuse=source not in lines(cases.CONSTRAINTS))


@pytest.mark.parametrize("source", lines(cases.ATTRIBUTES, cases.REFUSED_ATTRIBUTES))
@pytest.mark.parametrize("role", ["first", "second"])
def test_attribute_of_a_variable(source, role):
    def build(case):
        variable = case.variable(role, (2, 2), **case.value(source))
        case.costs.pop()  # it may be complex
        return case.model(case.weighted(cp.abs(variable - case.leaf("uncertain", (2, 2), -1.5))))

    for seed in seeds(source, role):
        compare(build, seed, role, may_refuse=source not in lines(cases.ATTRIBUTES))


@pytest.mark.parametrize("source", lines(cases.ATTRIBUTES, cases.REFUSED_ATTRIBUTES)[:-3])
@pytest.mark.parametrize("is_known", [True, False])
def test_attribute_of_a_parameter(source, is_known):
    attributes = Case(0, "known").value(source)
    allowed = cp.Variable((2, 2), **attributes)
    copy = cp.Variable((2, 2))
    nearest = cp.Problem(
        cp.Minimize(cp.sum(cp.abs(copy - np.array([[-0.3, 0.4], [0.4, 0.6]])))), [copy == allowed]
    )
    with warnings.catch_warnings(action="ignore"):
        nearest.solve(cp.HIGHS if nearest.is_mixed_integer() else cp.CLARABEL)
    values = copy.value.round(4)
    data = cp.Parameter((2, 2), name="data", **attributes)
    other = cp.Parameter(name="other")
    x = cp.Variable((2, 2), bounds=[0.1, 2], name="x")
    model = cp.Problem(cp.Minimize(cp.sum(cp.abs(x - data) + cp.multiply(data, x) / 9) + other))
    problem = leopt.from_cvxpy(model, x, [other] if is_known else [other, data])
    problem = problem.given({"data": values} if is_known else None)
    best = values.clip(0.1, 2)
    expected = (abs(best - values) + values * best / 9).sum()
    assert_agreement(problem, [[0.0] if is_known else [0.0, *values.ravel()]], expected)


def descendants(kind):
    return {own for child in kind.__subclasses__() for own in {child, *descendants(child)}}


def kinds_in(expression):
    return {type(expression), *(kind for argument in expression.args for kind in kinds_in(argument))}


def uncovered(base, found):
    """CVXPY's classes that are neither found, nor a base of one that is."""
    own = [kind for kind in descendants(base) if kind.__module__.startswith("cvxpy.")]
    return {kind.__name__ for kind in own if not any(issubclass(one, kind) for one in found)} - INTERNAL


def test_every_atom_of_the_installed_cvxpy_has_a_case():
    for module in pkgutil.walk_packages(cp.atoms.__path__, "cvxpy.atoms."):
        importlib.import_module(module.name)
    found = set()
    for source in ATOMS:
        for role in ("first", "known"):
            for start in range(0, 100, 20):
                if (
                    seed := buildable(lambda case, source=source: case.value(source), start, role)
                ) is not None:
                    found |= kinds_in(Case(seed, role).value(source))
    assert not uncovered(Atom, found)
    functions = {name for name, member in vars(cp.atoms).items() if inspect.isfunction(member)}
    assert not functions - set(re.findall(r"cp\.(\w+)", " ".join(ATOMS)))


def test_every_constraint_and_attribute_of_the_installed_cvxpy_has_a_case():
    found = set()
    for source in lines(cases.CONSTRAINTS, cases.REFUSED_CONSTRAINTS):

        def build(case, source=source):
            return case.value(source, slack=cp.Variable(case.shape))

        found.add(type(build(Case(buildable(build, 0, "first"), "first"))))
    assert not uncovered(cp.Constraint, found)
    named = set(re.findall(r"(\w+)=", cases.ATTRIBUTES + cases.REFUSED_ATTRIBUTES))
    assert named == set(cp.Variable().attributes)
