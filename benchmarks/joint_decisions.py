"""The default on real histories, in models that tie several series or periods together.

Run as: python benchmarks/joint_decisions.py FOLDER [NAME ...] [--earlier]

The histories, the scored windows and the daily routine are those of decisions.py. There are three models:

- A truck: each store's brands of juice share a weekly limit, which is the store's mean sales before the
  scored window. The rival orders the boosting baseline's quantiles, and cuts a store's pro rata to fit.
  Cutting leopt's own quantiles so shows how much of the gain is the forecast's, and how much the model's.
- A total of series: one order covers them all.
- A total of leads: each series' order covers its next three periods.

For the totals, the rival has the default's own scenarios with each entry shuffled apart, which keeps the
marginals and loses the dependence. Costs are per decision. The interval is a paired t interval on the means
of consecutive batches of decisions, since the costs of neighbouring periods are correlated.
"""

import cvxpy as cp
import numpy as np
import pandas as pd
from decisions import Baselines, Panel, command_line, newsvendor_cost, planners, realized_cost
from harness import isolated, print_table
from scipy import stats

import leopt

RATIO = 0.9
LEADS = 3
BATCHES = 13  # divides both 26 weeks and 182 days


def comparison(model, rival, ours, theirs):
    """The cells of a row, from the two policies' costs in each period."""
    differences = [batch.mean() for batch in np.array_split(ours - theirs, BATCHES)]
    margin = stats.t.ppf(0.975, BATCHES - 1) * stats.sem(differences) / theirs.mean()
    ratio = ours.mean() / theirs.mean()
    return [
        model,
        rival,
        str(len(ours)),
        f"{ours.mean():,.2f}",
        f"{theirs.mean():,.2f}",
        f"{ratio:.3f}",
        f"{ratio - margin:.3f} to {ratio + margin:.3f}",
    ]


def truck(panel):
    stores = [name.split("-")[0] for name in panel.series]
    carries = pd.get_dummies(stores).to_numpy(float).T
    limits = carries @ np.nanmean(panel.y[: panel.window.start], axis=0)

    demand = cp.Parameter(len(stores), name="demand")
    order = cp.Variable(len(stores), nonneg=True, name="order")
    model = cp.Problem(cp.Minimize(newsvendor_cost(demand, order, RATIO)), [carries @ order <= limits])
    problem = leopt.from_cvxpy(model, [order], [demand], labels={"demand": panel.series})
    plans = []
    quantiles = []
    for period, planner in planners(panel, problem):
        rows = panel.coming([period])
        plans.append(planner.decide(rows).to_numpy()[0])
        scenarios = planner.program(rows)[1]
        quantiles.append(np.quantile(scenarios.values, RATIO, axis=0))
    plans = np.array(plans)
    loads = plans @ carries.T / limits
    if loads.max() > 1 + 1e-6:
        raise ValueError("A plan overloads a truck.")

    def costs(orders):
        return realized_cost(panel.y[panel.window], orders, RATIO).sum(axis=1)

    def cut(orders):
        return orders / (np.maximum(orders @ carries.T / limits, 1) @ carries)

    label = f"A truck, full in {np.mean(loads > 1 - 1e-6):.0%} of trips"
    rivals = {
        "Boosted quantiles, pro rata": Baselines(panel, [RATIO]).orders(Baselines.boosting)[..., 0],
        "leopt's quantiles, pro rata": np.array(quantiles),
    }
    return [comparison(label, name, costs(plans), costs(cut(wanted))) for name, wanted in rivals.items()]


def against_independence(label, panel, problem, outcomes, horizon=None):
    """`outcomes` has the totals that the orders of each period must cover, with NaN where not known."""
    rng = np.random.default_rng(0)
    joint = []
    apart = []
    for period, planner in planners(panel, problem, horizon=horizon):
        if np.isnan(outcomes[period]).all():
            continue
        program, scenarios = planner.program(panel.coming(range(period, period + (horizon or 1))))
        shuffled = leopt.Scenarios(rng.permuted(scenarios.values, axis=0))
        for costs, own in (joint, scenarios), (apart, shuffled):
            order = leopt.solve(program, own).decision["order"]
            costs.append(realized_cost(outcomes[period], np.asarray(order), RATIO).sum())
    return [comparison(label, "Independent scenarios", np.array(joint), np.array(apart))]


def total_of_series(panel):
    demand = cp.Parameter(len(panel.series), name="demand")
    order = cp.Variable(nonneg=True, name="order")
    model = cp.Problem(cp.Minimize(newsvendor_cost(cp.sum(demand), order, RATIO)))
    problem = leopt.from_cvxpy(model, [order], [demand], labels={"demand": panel.series})
    return against_independence(f"A total of {demand.size} series", panel, problem, panel.y.sum(axis=1))


def total_of_leads(panel):
    demand = cp.Parameter((LEADS, len(panel.series)), name="demand")
    order = cp.Variable(len(panel.series), nonneg=True, name="order")
    model = cp.Problem(cp.Minimize(newsvendor_cost(cp.sum(demand, axis=0), order, RATIO)))
    labels = {"demand": [list(range(1, LEADS + 1)), panel.series]}
    problem = leopt.from_cvxpy(model, [order], [demand], labels=labels)
    totals = sum(pd.DataFrame(panel.y).shift(-lead) for lead in range(LEADS)).to_numpy()
    return against_independence(f"A total of {LEADS} leads", panel, problem, totals, LEADS)


MODELS = {
    "juice": [truck],
    "restaurant": [total_of_series, total_of_leads],
    "calls": [total_of_series, total_of_leads],
    "load": [total_of_series, total_of_leads],
    "wind": [total_of_series, total_of_leads],
}


def measure(path, earlier, model):
    return {"rows": model(Panel.read(path, earlier))}


def results(folder, names, earlier):
    for name in names:
        for model in MODELS[name]:
            for row in isolated(measure, folder / f"{name}.parquet", earlier, model)["rows"]:
                yield [name, *row]


if __name__ == "__main__":
    parser = command_line(__doc__)
    options = parser.parse_args()
    if not set(options.names) <= set(MODELS):
        parser.error(f"the histories with a model are {', '.join(MODELS)}")
    header = ["History", "Model", "Rival", "Decisions", "leopt's cost", "Rival's", "Ratio", "95% interval"]
    print_table(header, results(options.folder, options.names or MODELS, options.earlier))
