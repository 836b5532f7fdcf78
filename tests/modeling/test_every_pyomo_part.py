"""Every kind of Pyomo expression and component gives the true optimum, or a clear refusal.

The variables are small integers, so the true optimum is found by trying each point with Pyomo's `value`.
"""

# A case is one line, however long.
# ruff: noqa: E501

import itertools
import math
import pickle
import zlib

import numpy as np
import pytest
from modeling.cvxpy_cases import lines
from modeling.differential import REFUSALS, ROUNDS, assert_agreement

import leopt

pyo = pytest.importorskip("pyomo.environ")

from pyomo import dae, gdp, mpec, network  # noqa: E402
from pyomo.core.base.component import ModelComponentFactory  # noqa: E402
from pyomo.core.expr import numeric_expr as nodes  # noqa: E402

# `a()` is a linear expression of the case's role, `p()` a positive one, `K()` known data and `c()` a number.
LINEAR = """
a() + a() - a()
-a()
K() * a()
a() * K() * c()
a() / (K() + 3)
(a() + a()) * (K() - m.u[0] * m.u[1])
m.u[0] ** 2 * a() + m.u[1] ** 3
pyo.quicksum(c() * a() for _ in range(3))
pyo.sum_product({0: 2, 1: -1}, m.x, index=[0, 1]) + a()
nodes.LinearExpression([nodes.MonomialTermExpression((K(), m.y)), 1.5]) + a()
np.float32(0.5) * a() + np.int64(2)
np.array([c(), c()]) @ np.array([a(), a()])
named(a()) * 2 - named(named(K()))
m.pinned * a() + m.pinned**2
a() ** 1 + a() ** 0
0 * a() + a()
"""

CONVEX = """
abs(a())
abs(a()) * (K() + 2)
a() ** 2
a() ** 2.0 * (K() + 2)
(e := a()) * e
(e := a()) ** 2 + (f := a()) ** 2 - e * f
(e := a() + a()) ** 2 + (f := a()) ** 2 - (e - f) ** 2 / 2
(K() + 3) * (e := a()) ** 2 - e**2
((e := a()) + 1) ** 2 - e**2 + a()
1e4 * (e := a()) * e + 1e-2 * (f := a()) * f + e * f
"""

OF_KNOWN_DATA = """
pyo.exp(a()) + pyo.log(p()) + pyo.log10(p()) + pyo.sqrt(p())
pyo.sin(a()) + pyo.cos(a()) + pyo.tan(a() / 9) + pyo.asin(a() / 9) + pyo.acos(a() / 9) + pyo.atan(a())
pyo.sinh(a()) + pyo.cosh(a()) + pyo.tanh(a()) + pyo.asinh(a()) + pyo.acosh(p() + 1) + pyo.atanh(a() / 9)
pyo.ceil(a()) + pyo.floor(a())
a() ** 3 + p() ** -1.5 + 2 ** a() + p() ** a()
1 / p()
nodes.MaxExpression((a(), a(), 0)) + nodes.MinExpression((a(), 1))
"""

OTHERS = """
a() * a()
abs(a()) ** 2
abs(abs(a()) - 1)
(a() ** 2 + a()) ** 2
abs(a() ** 2 - 1)
pyo.Expr_if(a() >= 0, a(), a())
pyo.Expr_if(pyo.inequality(0, K(), 1), a(), 2)
m.outside(a())
"""

ROLES = "first", "second", "known", "uncertain", "pinned", "mixed"


class Case:
    def __init__(self, seed, role="mixed"):
        self.rng = np.random.default_rng(seed)
        self.role = role
        self.outcomes = self.rng.uniform(-1.5, 1.5, (2, 2))
        m = self.m = pyo.ConcreteModel()
        m.x = pyo.Var([0, 1], within=pyo.Integers, bounds=(-1, 2))
        m.y = pyo.Var(within=pyo.Integers, bounds=(-1, 1))
        m.u = pyo.Param([0, 1], mutable=True, initialize=0)
        m.k = pyo.Param(range(3), mutable=True, initialize=dict(enumerate(self.rng.uniform(-1.5, 1.5, 3))))
        m.pinned = pyo.Var(initialize=self.number())
        m.pinned.fix()
        m.named = pyo.Expression(pyo.Any)
        m.outside = pyo.ExternalFunction(math.erf)
        self.base = sum(self.number() * own for own in (m.x[0], m.x[1] * m.u[0], m.y * m.u[1]))

    def number(self):
        return float(self.rng.uniform(-1.5, 1.5))

    def pick(self, choices):
        return choices[self.rng.integers(len(choices))]

    def argument(self):
        m = self.m
        leaves = {"first": m.x, "second": [m.y], "known": m.k, "uncertain": m.u, "pinned": [m.pinned]}
        roles = [self.pick(ROLES[:5]), self.pick(ROLES[:2])] if self.role == "mixed" else [self.role]
        return sum(self.number() * self.pick(leaves[role]) for role in roles) + self.pick([0, self.number()])

    def named(self, expression):
        key = len(self.m.named)
        self.m.named[key] = expression
        return self.m.named[key]

    def names(self):
        return {
            "pyo": pyo,
            "np": np,
            "nodes": nodes,
            "dae": dae,
            "gdp": gdp,
            "mpec": mpec,
            "network": network,
            "m": self.m,
            "a": self.argument,
            "c": self.number,
            "named": self.named,
            "p": lambda: self.argument() + 9,
            "K": lambda: self.pick(self.m.k),
        }

    def compare(self, may_refuse):
        m = self.m
        try:
            problem = pickle.loads(pickle.dumps(leopt.from_pyomo(m, m.x, m.u)))
        except REFUSALS:
            if may_refuse:
                return
            raise
        assert_agreement(problem, self.outcomes, self.enumerated())

    def enumerated(self):
        m = self.m
        (objective,) = m.component_data_objects(pyo.Objective, active=True)
        later = [own for own in m.component_data_objects(pyo.Var) if own.parent_component() is not m.x]
        later = [own for own in later if not own.fixed]
        best = math.inf
        for _ in points(list(m.x.values())):
            total = 0
            for outcome in self.outcomes:
                m.u.store_values(dict(enumerate(outcome)))
                costs = (objective.sense * pyo.value(objective) for _ in points(later) if is_feasible(m))
                total += min(costs, default=math.inf) / len(self.outcomes)
            best = min(best, total)
        return objective.sense * best if best < math.inf else "infeasible"


def points(variables):
    """Set the variables to each whole-number point within their bounds in turn."""
    ranges = [
        [own.value] if own.fixed else range(math.ceil(own.lb), math.floor(own.ub) + 1) for own in variables
    ]
    for values in itertools.product(*ranges):
        for variable, value in zip(variables, values, strict=True):
            variable.set_value(value, skip_validation=True)
        yield


def is_feasible(m):
    return all(
        min(own.lslack(), own.uslack()) >= -1e-9
        for own in m.component_data_objects(pyo.Constraint, active=True)
    )


@pytest.mark.parametrize("source", lines(LINEAR, CONVEX, OF_KNOWN_DATA, OTHERS))
def test_expression(source):
    for role, turn in itertools.product(ROLES, range(ROUNDS)):
        case = Case(zlib.crc32(f"{source} {role} {turn}".encode()), role)
        m = case.m
        value = eval(source, case.names())
        if case.pick([True, False]):
            sense = case.pick([pyo.minimize, pyo.maximize])
            m.cost = pyo.Objective(expr=sense * (case.base + value), sense=sense)
        else:
            m.cost = pyo.Objective(expr=case.base)
            m.limit = pyo.Constraint(expr=case.pick([value + m.y <= 2.01, -m.y - value >= -2.01]))
        is_data = role in ("known", "pinned")
        is_taken = source in lines(LINEAR, CONVEX) or (is_data and source in lines(OF_KNOWN_DATA))
        case.compare(may_refuse=not is_taken)


READABLE = """
m.c = pyo.Constraint(expr=(-0.5, a(), 1.5))
m.c = pyo.Constraint(expr=pyo.inequality(K() - 2, a(), m.u[0] + 2))
m.c = pyo.Constraint(expr=(m.x[0] + m.y, m.x[1]))
m.c = pyo.Constraint(expr=(1, m.x[0] + m.y, 1))
m.c = pyo.Constraint(expr=(-float("inf"), a(), float("inf")))
m.c = pyo.Constraint(expr=(m.pinned - 2, a(), None))
m.c = pyo.Constraint(expr=K() <= m.u[0] + 2)
m.c = pyo.Constraint([0, 1, 2], rule=lambda m, i: [pyo.Constraint.Skip, pyo.Constraint.Feasible, a() <= 1][i])
m.c = pyo.Constraint([0, 1, 2], rule=lambda m, i: [a() <= 1, a() >= -1, m.y == m.x[0]][i]); m.c[0].deactivate()
m.c = pyo.Constraint(rule=lambda m: pyo.Constraint.Infeasible)
m.c = pyo.ConstraintList(); m.c.add(a() <= 1); m.c.add(a() >= -2)
m.cost.deactivate(); m.c = pyo.ObjectiveList(); m.c.add(m.cost.expr + a(), sense=pyo.maximize)
m.b = pyo.Block([0, 1]); m.b[0].c = pyo.Constraint(expr=a() <= 1); m.b[1].c = pyo.Constraint(expr=m.y >= 9); m.b[1].deactivate()
m.b = pyo.Block(); m.b.z = pyo.Var(within=pyo.Binary); m.b.deactivate(); m.cost.expr -= m.b.z
m.b = pyo.ConcreteModel(); m.b.z = pyo.Var(within=pyo.Binary); m.cost.expr -= m.b.z
m.z = pyo.VarList(within=pyo.Binary); m.cost.expr += c() * m.z.add() + c() * m.z.add()
m.z = pyo.Var(pyo.Any, dense=False, within=pyo.Boolean); m.cost.expr += c() * m.z["a", 1] - m.z[2]
m.z = pyo.Var(within=pyo.RangeSet(2, 4)); m.cost.expr += c() * m.z
m.z = pyo.Var(within=pyo.UnitInterval); m.cost.expr += c() * m.z
m.z = pyo.Var(within=pyo.PositiveIntegers, bounds=(K(), m.u[0] + 3)); m.cost.expr += c() * m.z
m.z = pyo.Var(within=pyo.NegativeIntegers, bounds=(m.u[0] * m.u[1] - 4, None)); m.cost.expr += c() * m.z
m.z = pyo.Var(within=pyo.Integers, bounds=(-abs(K()), pyo.exp(K()))); m.cost.expr += c() * m.z
m.y.fix(1)
m.x[0].fix(2)
m.r = pyo.Reference(m.x[:]); m.c = pyo.Constraint(expr=m.r[0] + m.r[1] <= 0)
m.d = pyo.Param(range(3), mutable=True, default=0.5); m.cost.expr += m.d[1] * m.y
m.d = pyo.Param(pyo.Any, mutable=True, initialize={"a": 2}, within=pyo.Any); m.cost.expr += m.d["a"] * m.y
m.d = pyo.Param(range(3), mutable=True, initialize={0: 2}); m.cost.expr += m.d[0] * m.y
m.d = pyo.Param(mutable=True, initialize=2, within={1, 2, 5}); m.cost.expr += m.d * m.y
m.d = pyo.Param(initialize=2); m.cost.expr += m.d * m.y
m.d = pyo.Param(mutable=True, initialize=float("inf")); m.c = pyo.Constraint(expr=(-m.d, a(), m.d))
m.s = pyo.Set(initialize="ab"); m.t = pyo.RangeSet(3); m.o = pyo.SetOf([1, 2]); m.dual = pyo.Suffix()
m.act = pyo.BuildAction(rule=lambda m: None); m.ok = pyo.BuildCheck(rule=lambda m: True)
m.t = dae.ContinuousSet(bounds=(0, 1)); m.port = network.Port(initialize={"y": m.y})
m.t = dae.ContinuousSet(bounds=(0, 1)); m.i = dae.Integral(m.t, wrt=m.t, rule=lambda m, t: t**2 * m.y); m.cost.expr += m.i
m.flag = pyo.BooleanVar(); m.flags = pyo.BooleanVarList()
m.c = pyo.SOSConstraint(var=m.x, sos=1); m.c.deactivate()
m.z = pyo.Var(within=pyo.Integers, bounds=(0, 3)); m.cost.expr += c() * m.z; m.f = pyo.Piecewise(m.z, m.y, pw_pts=[-1, 1], f_rule=[2, 0], pw_constr_type="EQ", pw_repn="INC")
"""

REFUSED = """
m.c = pyo.Constraint(expr=(m.x[0], m.y, 1))
m.c = pyo.SOSConstraint(var=m.x, sos=1)
m.flag = pyo.BooleanVar(); m.c = pyo.LogicalConstraint(expr=~m.flag)
m.flag = pyo.BooleanVar(); m.c = pyo.LogicalConstraintList(); m.c.add(~m.flag)
m.d = gdp.Disjunct(); m.d.c = pyo.Constraint(expr=m.y <= 0)
m.c = gdp.Disjunction(expr=[[m.y <= -1], [m.y >= 1]])
m.c = mpec.Complementarity(expr=mpec.complements(m.y >= 0, m.x[0] >= 0))
m.c = mpec.ComplementarityList(); m.c.add(mpec.complements(m.y >= 0, m.x[0] >= 0))
m.p = network.Port(initialize={"v": m.y}); m.q = network.Port(initialize={"v": m.x[0]}); m.c = network.Arc(ports=(m.p, m.q))
m.t = dae.ContinuousSet(bounds=(0, 1)); m.z = pyo.Var(m.t); m.dz = dae.DerivativeVar(m.z)
m.z = pyo.Var(within=pyo.Set(initialize=[1, 2, 7])); m.cost.expr += m.z
m.z = pyo.Var(within=pyo.RangeSet(0, 6, 2)); m.cost.expr += m.z
m.z = pyo.Var(); m.z.fix(); m.cost.expr += m.z
m.e = pyo.Expression(); m.cost.expr += m.e
m.d = pyo.Param(mutable=True, initialize="text", within=pyo.Any); m.cost.expr += m.d * m.y
m.d = pyo.Param(mutable=True, initialize=float("nan")); m.cost.expr += m.d * m.y
m.d = pyo.Param(mutable=True, initialize=float("inf")); m.cost.expr += m.d * m.y
m.cost.expr += m.y / (m.pinned - m.pinned)
m.cost.expr += pyo.log(m.pinned - 9) * m.y
m.more = pyo.Objective(expr=m.y)
"""


def with_statements(source, seed):
    case = Case(seed)
    case.m.cost = pyo.Objective(expr=case.base)
    exec(source, case.names())
    return case


@pytest.mark.parametrize("source", lines(READABLE))
def test_component(source):
    for seed in range(ROUNDS):
        with_statements(source, seed).compare(may_refuse=False)


@pytest.mark.parametrize("source", lines(REFUSED))
def test_refused_component(source):
    m = with_statements(source, 0).m
    with pytest.raises(REFUSALS):
        leopt.from_pyomo(m, m.x, m.u)


def kinds_in(node):
    is_inner = hasattr(node, "is_expression_type") and node.is_expression_type()
    return {type(node), *(kind for child in node.args for kind in kinds_in(child))} if is_inner else set()


def test_every_expression_and_component_of_the_installed_pyomo_has_a_case():
    found = set()
    for source, role in itertools.product(lines(LINEAR, CONVEX, OF_KNOWN_DATA, OTHERS), ROLES):
        found |= kinds_in(eval(source, Case(0, role).names()))
    kinds = [kind for kind in vars(nodes).values() if isinstance(kind, type)]
    kinds = [kind for kind in kinds if issubclass(kind, nodes.NumericExpression)]
    # Those of parameters alone only mark that no variable is below, and the private ones are drafts.
    public = [kind for kind in kinds if not kind.__name__.startswith(("NPV_", "_"))]
    assert not [kind for kind in public if not any(issubclass(one, kind) for one in found)]
    used = READABLE + REFUSED + "pyo.ExternalFunction("
    own = [
        name
        for name in ModelComponentFactory
        if ".contrib." not in ModelComponentFactory.get_class(name).__module__
    ]
    assert {name for name in own if f".{name}(" not in used} <= NOT_COMPONENTS


# Ways to make a model or a block, and names that Pyomo has deprecated.
NOT_COMPONENTS = {"Model", "AbstractModel", "Connector"}
