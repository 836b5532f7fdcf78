"""Cases for growth.py: the morning run, SPO, routing and meals, with their commands."""

import shutil
import tempfile
from functools import partial
from pathlib import Path

import cvxpy as cp
import numpy as np
import pandas as pd
from growth import Case
from growth_learning import history
from routing import grid
from typer.testing import CliRunner

import leopt
from leopt.cli import app
from leopt.examples.starters import replenishment
from leopt.routing import drive

SCRATCH = tempfile.TemporaryDirectory()


def saved(name, table, index=False):
    """A new file with this name, since the usual and the larger input exist at once."""
    path = Path(tempfile.mkdtemp(dir=SCRATCH.name), name)
    table.to_csv(path, index=index)
    return path


def command(*arguments):
    """In this process, so without the time that Python takes to start and to import."""

    def work():
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        if result.exit_code:
            raise RuntimeError(result.output)

    return work


def chain(folder, series, weeks):
    """Writes the replenishment starter, and its tables with a column a week. old.csv lacks the last week."""
    rng = np.random.default_rng(0)
    items = pd.RangeIndex(series, name="item")
    dates = pd.date_range("2020-01-06", periods=weeks, freq="7D")
    means = rng.lognormal(2, 1, (series, 1)) * (1 + 0.3 * np.sin(np.arange(weeks) * 2 * np.pi / 52))
    in_stock = pd.DataFrame(rng.random(means.shape) < 0.95, items, dates)
    sales = in_stock * rng.poisson(means)
    sales.to_csv(folder / "sales.csv")
    sales.iloc[:, :-1].to_csv(folder / "old.csv")
    in_stock.to_csv(folder / "in_stock.csv")
    pd.DataFrame({"stock": rng.poisson(2 * means[:, -1])}, items).to_csv(folder / "stock.csv")
    shutil.copy(replenishment.__file__, folder / "chain.py")


def morning(name):
    def prepare(series, weeks):
        folder = Path(tempfile.mkdtemp(dir=SCRATCH.name))
        chain(folder, series, weeks)
        planner = folder / "chain.leopt"
        tables = folder / "old.csv", "--observed", folder / "in_stock.csv"
        fit = command("fit", folder / "chain.py", *tables, "--out", planner)
        if name == "fit":
            return fit
        fit()
        if name == "load_planner":
            return partial(leopt.load_planner, planner)
        options = {
            "decide": ["--known", folder / "stock.csv", "--out", folder / "orders.csv"],
            "backtest": ["--start", -10, "--refit", "never"],
        }
        return command(name, planner, folder / "sales.csv", *options[name])

    return prepare


def selection(rows, variables, features=5):
    """Choose a quarter of the items. Returns the problem, the features and the costs."""
    chosen = cp.Variable(variables, bounds=[0, 1])
    cost = cp.Parameter(variables)
    model = cp.Problem(cp.Minimize(cost @ chosen), [cp.sum(chosen) == variables // 4])
    X, costs = history(rows, features, variables)
    return leopt.from_cvxpy(model, chosen, cost), X, costs.to_numpy()


def spo_training(**sizes):
    problem, X, costs = selection(**sizes)
    return lambda: leopt.SPORegressor(problem).fit(X, costs).decide(X)


def spo_knapsack(rows, items, capacities):
    """With so many distinct capacities, as known data."""
    X, values = history(rows, 5, items)
    weights = np.random.default_rng(0).integers(3, 9, items)
    chosen = cp.Variable(items, boolean=True)
    value = cp.Parameter(items)
    capacity = cp.Parameter(name="capacity")
    model = cp.Problem(cp.Maximize(value @ chosen), [weights @ chosen <= capacity])
    problem = leopt.from_cvxpy(model, chosen, value)
    known = {"capacity": np.resize(np.linspace(2 * items, 3 * items, capacities), rows)}
    return partial(leopt.SPORegressor(problem, known=known).fit, X, values.to_numpy() - 45)


def spo_scoring(loss):
    def prepare(**sizes):
        problem, _, costs = selection(**sizes)
        return partial(loss, problem, costs[::-1], costs)

    return prepare


def spo_scorer(**sizes):
    problem, X, costs = selection(**sizes)
    return partial(leopt.regret_scorer(problem), leopt.default_pipeline().fit(X, costs), X, costs)


def trip(method):
    def prepare(sensors, days=3):
        edges, speeds = grid(round(sensors**0.5), days)
        return partial(leopt.route, edges, speeds, 0, speeds.columns[-1], speeds.index[-30], method=method)

    return prepare


def many_trips(trips, sensors):
    edges, speeds = grid(round(sensors**0.5), 4)
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.choice(speeds.columns, (trips, 2)), columns=["from", "to"])
    table["depart"] = rng.choice(speeds.index[-200:-100], trips)
    return lambda: drive(edges, speeds, table).summary()


def route_command(sensors, days):
    edges, speeds = grid(round(sensors**0.5), days)
    files = saved("edges.csv", edges), saved("speeds.csv", speeds.round(1).rename_axis("time"), index=True)
    return command("route", *files, "--from", 0, "--to", speeds.columns[-1], "--depart", speeds.index[-30])


def cookbook(recipes):
    rng = np.random.default_rng(0)
    foods = rng.choice(["chicken", "beef", "salmon", "rice", "walnuts", "beans", "cheese"], (recipes, 3))
    return pd.DataFrame(
        {
            "name": [f"{main} {number}" for number, main in enumerate(foods[:, 0])],
            "ingredients": list(map(", ".join, foods)),
            "minutes": 5 * rng.integers(2, 20, recipes),
            "calories": rng.integers(200, 1000, recipes),
            "protein": rng.integers(5, 60, recipes),
            "rating": rng.uniform(3, 5, recipes).round(2),
        }
    )


def meal_plan(recipes, days, cooks):
    people = [f"cook {number}" for number in range(cooks)]
    household = leopt.Household(people, days, average={"protein": (35, None)}, exclude=["nuts"])
    return partial(leopt.plan_meals, cookbook(recipes), household=household)


def rated_meal_plan(ratings):
    book = cookbook(1000)
    rng = np.random.default_rng(0)
    rated = book.sample(ratings, replace=True, random_state=0)
    stars = rng.normal(rated.rating, 0.5).round().clip(1, 5)
    table = pd.DataFrame({"user": np.arange(ratings) // 20, "recipe": rated.name, "rating": stars})
    return partial(leopt.plan_meals, book, table, leopt.Household(["0", "1"]))


def household_file(people):
    path = Path(SCRATCH.name, f"{people}.toml")
    path.write_text("".join(f'[[people]]\nname = "{number}"\n' for number in range(people)))
    return partial(leopt.read_household, path)


def meals_command(recipes):
    return command("meals", saved("recipes.csv", cookbook(recipes)), "--exclude", "nuts")


COSTS = {"rows": 500, "variables": 20}
CHAIN = {"series": 30, "weeks": 104}
CASES = [
    Case("`leopt fit`", morning("fit"), CHAIN),
    Case("`leopt decide`, a saved planner", morning("decide"), CHAIN),
    Case("`leopt backtest`", morning("backtest"), CHAIN),
    Case("`load_planner`", morning("load_planner"), CHAIN),
    Case("`SPORegressor`", spo_training, COSTS | {"features": 5}),
    Case("`SPORegressor`, knapsack", spo_knapsack, {"rows": 500, "items": 20, "capacities": 50}),
    Case("`spo_loss`", spo_scoring(leopt.spo_loss), COSTS),
    Case("`spo_plus_loss`", spo_scoring(leopt.spo_plus_loss), COSTS),
    Case("`regret`", spo_scoring(leopt.regret), COSTS),
    Case("`regret_scorer`", spo_scorer, COSTS),
    Case("`route`", trip("dijkstra"), {"sensors": 40, "days": 3}),
    Case("`route`, tree search", trip("mcts"), {"sensors": 40}),
    Case("`drive`", many_trips, {"trips": 20, "sensors": 40}),
    Case("`leopt route`", route_command, {"sensors": 40, "days": 3}),
    Case("`plan_meals`", meal_plan, {"recipes": 2000, "days": 7, "cooks": 2}),
    Case("`plan_meals`, ratings", rated_meal_plan, {"ratings": 2000}),
    Case("`read_household`", household_file, {"people": 4}),
    Case("`leopt meals`", meals_command, {"recipes": 2000}),
]
