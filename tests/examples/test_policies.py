import json

import numpy as np
import pytest

import leopt
from leopt.examples import inventory, reservoirs


def test_brazil_has_the_published_cost_of_three_months(data):
    path = data / "hydro" / "brazil4.json"
    system, inflows = reservoirs.read(path)
    assert inflows.shape == (82 * 12, 4)
    first = json.loads(path.read_text())["inflow_initial_notebook"]
    outcomes = [[first], *(inflows[inflows.index.month == month] for month in (2, 3))]
    model = reservoirs.model(system).following(0, 3)
    policy = leopt.solve(model, [leopt.Scenarios(rows, exact=True) for rows in outcomes], "sddp")
    assert policy.objective == pytest.approx(782_309.19, rel=2e-6)


def test_the_generated_system_meets_demand_and_keeps_its_water():
    system, inflows = reservoirs.generated(years=10)
    planner = leopt.Prescriber(reservoirs.model(system), leopt.PointForecast())
    result = leopt.backtest(planner, None, inflows, start=-3, origin="2010-01", horizon=6)
    made = result.decisions.filter(regex="hydro|thermal|deficit").sum(axis=1)
    np.testing.assert_allclose(made, system.demand[-3:].sum(axis=1))
    used = result.decisions.filter(regex="hydro|spill").to_numpy().sum()
    assert result.final_state.sum() == pytest.approx(165 + inflows[-3:].to_numpy().sum() - used)


def test_the_inventory_policy_orders_up_to_the_critical_quantile():
    """An order arrives at once and is free, so each month is a newsvendor's."""
    year = leopt.Prescriber(inventory.multistage.following(0, 2)).fit(None, inventory.history())
    policy = year.policy(known={"stock": 10})
    demand = policy.simulate(2000, seed=0).outcomes["demand"][:, 0]
    low, high = np.quantile(demand, [0.7, 0.8])
    assert low <= 10 + policy.decision["order"] <= high
