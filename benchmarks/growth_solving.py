"""Cases for growth.py: users' own models, solving for two stages and for many, and files."""

import tempfile
from functools import partial
from pathlib import Path

import cvxpy as cp
import numpy as np
import pulp
from growth import Case
from growth_core import names, normal
from growth_decisions import shop
from growth_learning import history
from growth_workflows import SCRATCH, saved

import leopt


def folder():
    return Path(tempfile.mkdtemp(dir=SCRATCH.name))


def pulp_shop(demand):
    model = pulp.LpProblem("shop", pulp.LpMaximize)
    order = pulp.LpVariable.dicts("order", list(demand), 0)
    sold = pulp.LpVariable.dicts("sold", list(demand), 0)
    model += pulp.lpSum(3 * sold[item] - order[item] for item in demand)
    for item, wanted in demand.items():
        model += sold[item] <= order[item]
        model += sold[item] <= wanted
    return model


def demands(products):
    return dict(zip(names(products), normal(products), strict=True))


def from_builder(products):
    return partial(leopt.from_builder, pulp_shop, ["order"], {"demand": demands(products)})


def from_models(scenarios, products):
    models = [pulp_shop(dict(zip(names(products), row, strict=True))) for row in normal(scenarios, products)]
    return partial(leopt.from_models, models, ["order"])


def load_into(products):
    problem = from_builder(products)()
    scenario = {"demand": demands(products)}
    return partial(leopt.load_into, pulp_shop(demands(products)), problem, np.ones(products), scenario)


def sample(scenarios, products):
    return leopt.Scenarios(5 * normal(scenarios, products).clip(0))


def solving(method):
    return lambda scenarios, products: partial(
        leopt.solve, shop(products), sample(scenarios, products), method
    )


def integer_recourse(scenarios, products):
    order = cp.Variable(products, bounds=[0, 100])
    crates = cp.Variable(products, integer=True, bounds=[0, 10])
    demand = cp.Parameter(products)
    model = cp.Problem(cp.Minimize(cp.sum(order + 30 * crates)), [order + 10 * crates >= demand])
    problem = leopt.from_cvxpy(model, order, demand)
    return partial(leopt.solve, problem, sample(scenarios, products), "dual", tolerance=1e-3)


def fill_rate(scenarios, products):
    order = cp.Variable(products, nonneg=True)
    demand = cp.Parameter(products, nonneg=True)
    limit = leopt.Limit(cp.minimum(order, demand) - 0.95 * demand, at_least=0)
    problem = leopt.from_cvxpy(cp.Problem(cp.Minimize(cp.sum(order))), order, demand, limits=[limit])
    return partial(leopt.solve, problem, sample(scenarios, products))


def solved(prepare):
    """`prepare` takes the problem, its solution and its scenarios."""

    def case(products, scenarios=200):
        problem = shop(products)
        table = sample(scenarios, products)
        return prepare(problem, leopt.solve(problem, table), table)

    return case


def reading_smps(problem, _, table):
    return partial(leopt.read_smps, leopt.write_smps(problem, table, folder()).files[0])


def loading(problem, solution, table):
    path = folder() / "evaluation.json"
    leopt.save(leopt.evaluate(problem, solution, table), path)
    return partial(leopt.load, path)


def warehouse(periods, products):
    order = cp.Variable(products, bounds=[0, 60], name="order")
    left = cp.Variable(products, nonneg=True, name="left")
    lost = cp.Variable(products, nonneg=True, name="lost")
    stock = cp.Parameter(products, nonneg=True, name="stock")
    demand = cp.Parameter(products, name="demand")
    model = cp.Problem(cp.Minimize(cp.sum(0.2 * left + 3 * lost)), [left - lost == stock + order - demand])
    period = leopt.from_cvxpy(model, order, demand, state={stock: left})
    return leopt.Multistage(period, periods, known={"stock": np.zeros(products)})


def training(periods=12, products=2, outcomes=20):
    return partial(leopt.solve, warehouse(periods, products), sample(outcomes, products), tolerance=0.02)


def deciding(periods):
    return partial(training(periods)().decide, 1, {"stock": [5.0, 5.0]})


def simulating(paths, periods):
    return partial(training(periods)().simulate, paths, seed=0)


def saving_policy(periods):
    return partial(leopt.save, training(periods)(), folder() / "policy.json")


def chain(states):
    return partial(leopt.MarkovChain, list(normal(states)), np.full((states, states), 1 / states), start=0)


def tree(paths, periods):
    return partial(leopt.ScenarioTree, normal(paths, periods).round())


def reading_table(rows, columns):
    return partial(leopt.read_table, saved("table.csv", history(rows, columns, 1)[0].round(3)))


SIZES = {"scenarios": 200, "products": 10}
CASES = [
    Case("`from_builder`", from_builder, {"products": 100}),
    Case("`from_models`", from_models, {"scenarios": 30, "products": 100}),
    Case("`load_into`", load_into, {"products": 100}),
    *(
        Case(f"`solve`, {method}", solving(method), SIZES)
        for method in ("auto", "extensive", "lshaped", "interior", "separable", "sd")
    ),
    Case("`solve`, dual", integer_recourse, SIZES),
    Case("`solve`, `Limit`", fill_rate, SIZES),
    Case("`evaluate`", solved(lambda *given: partial(leopt.evaluate, *given)), SIZES),
    Case("`second_stage`", solved(lambda *given: partial(leopt.second_stage, *given, row=0)), SIZES),
    Case("`shadow_prices`", solved(lambda *given: partial(leopt.shadow_prices, *given)), SIZES),
    Case(
        "`write_smps`", solved(lambda one, _, table: partial(leopt.write_smps, one, table, folder())), SIZES
    ),
    Case(
        "`write_mps`",
        solved(lambda one, _, table: partial(leopt.write_mps, one, table, folder() / "shop.mps")),
        SIZES,
    ),
    Case("`read_smps`", solved(reading_smps), SIZES),
    Case("`load`", solved(loading), {"scenarios": 10_000, "products": 3}),
    Case("`read_table`", reading_table, {"rows": 10_000, "columns": 10}),
    Case("`solve`, `Multistage`", training, {"periods": 12, "products": 2, "outcomes": 20}),
    Case("`Policy.decide`", deciding, {"periods": 12}),
    Case("`Policy.simulate`", simulating, {"paths": 1000, "periods": 12}),
    Case("`save`, a `Policy`", saving_policy, {"periods": 12}),
    Case("`MarkovChain`", chain, {"states": 20}),
    Case("`ScenarioTree`", tree, {"paths": 100, "periods": 12}),
]
