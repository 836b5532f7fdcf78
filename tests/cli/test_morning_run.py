"""fit, decide with a saved planner, and backtest, each against the same job done in Python."""

import json
import runpy
import shutil

import numpy as np
import pandas as pd
import pytest

import leopt as lp

STORES = """\
import cvxpy as cp
import numpy as np
import leopt

def problem(items):
    n = len(items)
    order = cp.Variable(n, nonneg=True, name="order")
    left = cp.Variable(n, nonneg=True, name="left")
    demand = cp.Parameter(n, nonneg=True, name="demand")
    stock = cp.Parameter(n, nonneg=True, name="stock", value=np.zeros(n))
    margin = np.array(items.get("margin", 2.0), float)
    lost = left - (stock + order - demand)
    model = cp.Problem(cp.Minimize(cp.sum(cp.multiply(margin, lost) + left)), [lost >= 0])
    labels = dict.fromkeys(["order", "demand", "stock"], items.index)
    return leopt.from_cvxpy(model, [order], [demand], labels=labels, state={stock: left})
"""
KEYS = ["store", "item"]
SERIES = pd.MultiIndex.from_tuples([(2, "tea"), (2, "007"), (10, "tea")], names=KEYS).sort_values()
WEEKS = pd.date_range("2025-01-06", periods=30, freq="7D", name="date")
FIT = "fit stores.py old.csv --time date --keys store,item --forecaster empirical --out p.leopt"


@pytest.fixture
def sales(leopt):
    """A long table, whose first 27 weeks are old.csv and whose last three are new.csv."""
    leopt.write("stores.py", STORES)
    table = WEEKS.to_frame().merge(SERIES.to_frame(index=False), how="cross")
    table["demand"] = np.random.default_rng(0).poisson(np.tile([5, 20, 60], 30) + np.arange(90) / 3)
    for name, rows in {"all": table, "old": table[:81], "new": table[81:]}.items():
        rows.to_csv(f"{name}.csv", index=False)
    return table


def in_python(forecaster=None, items=None, **options):
    problem = runpy.run_path("stores.py")["problem"](pd.DataFrame(index=SERIES) if items is None else items)
    return lp.Prescriber(problem, forecaster, time="date", keys=KEYS, **options)


def xy(table):
    return table.drop(columns="demand"), table["demand"]


def coming(weeks=1):
    dates = pd.DataFrame({"date": WEEKS[-1] + pd.to_timedelta(7 * np.arange(1, weeks + 1), "D")})
    return dates.merge(SERIES.to_frame(index=False), how="cross")


def quantities(record):
    return [line["quantity"] for line in record["decisions"]]


def test_a_saved_planner_appends_as_python_does(leopt, sales):
    leopt(FIT.replace("--forecaster empirical", ""))
    planner = in_python().fit(*xy(sales[:81])).append(*xy(sales[81:]))
    wanted = planner.decide(coming(2)).to_numpy().ravel()
    for name in "all.csv", "new.csv":
        record = leopt.json(f"decide p.leopt {name} --next 2")
        assert quantities(record) == pytest.approx(wanted)
        assert (record["training_rows"], record["appended_rows"]) == (81, 9)
    opened = lp.load_planner("p.leopt").append(*xy(sales[81:]))
    assert opened.decide(coming(2)).to_numpy().ravel() == pytest.approx(wanted)


def test_a_horizon_is_fitted_before_it_is_saved(leopt, monkeypatch):
    leopt.write(
        "lead.py",
        """import cvxpy as cp, leopt
def problem(items):
    order, demand = cp.Variable(len(items), name="order"), cp.Parameter((2, len(items)), name="demand")
    model = cp.Problem(cp.Minimize(cp.sum(cp.abs(order - cp.sum(demand, axis=0)))))
    labels = {"order": items.index, "demand": [["now", "next"], items.index]}
    return leopt.from_cvxpy(model, [order], [demand], labels=labels)
""",
    )
    table = pd.DataFrame(np.random.default_rng(0).poisson([9, 40], (30, 2)), WEEKS, ["a", "b"])
    table[:27].to_csv("old.csv")
    table.to_csv("all.csv")
    problem = runpy.run_path("lead.py")["problem"](pd.DataFrame(index=["a", "b"]))
    wanted = lp.Prescriber(problem, horizon=2).fit(None, table[:27]).append(None, table[27:]).decide()
    leopt("fit lead.py old.csv --target a b --out p.leopt")
    monkeypatch.setattr("leopt.forecast.auto.model.Band", None)
    assert leopt.json("decide p.leopt all.csv")["decisions"] == [pytest.approx(dict(wanted.iloc[0]))]
    assert "score" in leopt.error("backtest p.leopt all.csv")


def test_gaps_and_update(leopt, sales):
    leopt(FIT)
    sales[81:84].to_csv("first.csv", index=False)
    sales[84:].to_csv("rest.csv", index=False)
    assert "leaves out 2025-07-14" in leopt.error("decide p.leopt rest.csv")
    for _ in range(2):  # a run that is repeated appends nothing twice
        assert leopt.json("decide p.leopt first.csv --update")["appended_rows"] == 3
    record = leopt.json("decide p.leopt rest.csv")
    assert record["decisions"] == leopt.json("decide p.leopt all.csv")["decisions"]
    assert record["appended_rows"] == 9
    assert "outcomes up to 2025-07-14" in leopt.error("decide p.leopt --for first.csv")
    pd.concat([sales[84:], sales[85:86]]).to_csv("rest.csv", index=False)
    assert "line 8: there is more than one row" in leopt.error("decide p.leopt rest.csv")


def test_a_revised_row_is_fitted_again_or_refused(leopt, sales):
    leopt(FIT)
    sales.loc[78, "demand"] = 500
    sales.to_csv("all.csv", index=False)
    sales[75:].to_csv("recent.csv", index=False)
    record = leopt.json("decide p.leopt all.csv")
    assert record["objective"] == pytest.approx(
        in_python(lp.Empirical()).fit(*xy(sales)).decide().attrs["objective"]
    )
    assert "1 earlier row, first at 2025-07-07, store 2, item 007" in record["notes"][0]
    assert "Fit it again: leopt fit stores.py old.csv" in leopt.error("decide p.leopt recent.csv")


def test_series_that_come_and_go(leopt, sales):
    leopt(FIT)
    sales[81:].replace({"store": {10: 11}}).to_csv("opened.csv", index=False)
    assert "line 4: store 11, item tea is not among" in leopt.error("decide p.leopt opened.csv")
    sales[sales["store"] == 2].to_csv("closed.csv", index=False)
    assert "no row for store 10, item tea" in leopt.error("decide p.leopt closed.csv")
    sales[81:].query("store == 2").to_csv("quiet.csv", index=False)
    assert "nothing for store 10, item tea" in leopt.json("decide p.leopt quiet.csv")["notes"][0]


def test_a_stale_fit_and_a_changed_model_give_the_command_that_fits_again(leopt, sales):
    sales[:30].to_csv("old.csv", index=False)
    leopt(FIT)
    note = leopt.json("decide p.leopt all.csv")["notes"][0]
    assert "stale: 20 periods have followed its 10" in note
    leopt(note.partition("Fit it again: leopt ")[2])
    assert leopt.json("decide p.leopt")["training_rows"] == 90
    assert "--forecaster point cannot be changed" in leopt.error("decide p.leopt --forecaster point")

    shutil.copytree(".", "moved", ignore=shutil.ignore_patterns("moved"))
    leopt.write("moved/stores.py", STORES.replace("2.0", "3.0"))
    leopt("decide p.leopt")
    assert "moved/stores.py has changed" in leopt.error("decide moved/p.leopt")


def test_nothing_is_unpickled_from_a_file_that_fails_its_header(leopt, sales, monkeypatch):
    leopt(FIT)
    line, _, payload = (leopt.folder / "p.leopt").read_bytes().partition(b"\n")
    header = json.loads(line)
    monkeypatch.setattr("pickle.loads", pytest.fail)

    def refusal(header, payload):
        (leopt.folder / "q.leopt").write_bytes(json.dumps(header).encode() + b"\n" + payload)
        return leopt.error("decide q.leopt")

    for name in "leopt", "Python", "pandas", "numpy":
        message = refusal(header | {"versions": header["versions"] | {name: "0.0.1"}}, payload)
        assert f"saved with {name} 0.0.1" in message
        assert "leopt fit stores.py old.csv --time date --keys store,item --forecaster empirical" in message
    assert "format 2" in refusal(header | {"format": 2}, payload)
    assert "damaged" in refusal(header, payload[:-5])
    assert "no saved planner" in refusal([], payload)
    with pytest.raises(lp.InputError, match="load_planner"):
        lp.load("p.leopt")
    shutil.copy("p.leopt", "p.json")
    with pytest.raises(lp.InputError):
        lp.load("p.json")


def test_no_output_replaces_a_file_that_the_run_needs(leopt, sales):
    leopt(FIT)
    SERIES.to_frame().assign(stock=1).to_csv("stock.csv", index=False)
    before = {path: path.read_bytes() for path in leopt.folder.iterdir()}
    assert "ends in .leopt" in leopt.error(FIT.replace("p.leopt", "new.csv"))
    for options in "--out old.csv", "--out p.leopt", "--known stock=stock.csv:stock --out stock.csv":
        assert "is an input" in leopt.error(f"decide p.leopt new.csv {options}")
    leopt.error("decide stores.py old.csv --time date --keys store,item --out p.leopt")
    assert before == {path: path.read_bytes() for path in leopt.folder.iterdir()}


@pytest.mark.parametrize("is_dated", [True, False])
def test_a_planner_from_python_serves_the_command_line(leopt, is_dated):
    rng = np.random.default_rng(0)
    days = pd.date_range("2025-01-01", periods=41)
    X = pd.DataFrame({"sky": rng.choice(["Sun", "Rain"], 41), "open": rng.random(41) < 0.5}, days)
    X = (
        X.assign(heat=rng.normal(size=41))
        if is_dated
        else X.reset_index(drop=True).assign(heat=rng.normal(size=41))
    )
    Y = pd.DataFrame({"fish": 20 + 9 * (X["sky"] == "Sun"), "[red]": 20 + 5 * X["open"]}) + rng.random(
        (41, 2)
    )
    planner = lp.Prescriber(runpy.run_path("shop.py")["problem"], lp.Residuals(lp.default_pipeline())).fit(
        X[:36], Y[:36]
    )
    lp.save(planner, "p.leopt")
    X.join(Y)[:40].to_csv("all.csv", index=is_dated)
    X.join(Y)[36:40].to_csv("new.csv", index=is_dated)
    X[40:].to_csv("next.csv", index=is_dated)
    wanted = planner.append(X[36:40], Y[36:40]).decide(X[40:])
    for name in "all.csv", "new.csv":
        record = leopt.json(f"decide p.leopt {name} --for next.csv")
        assert record["objective"] == pytest.approx(list(wanted.attrs["objective"]))
        assert record["appended_rows"] == 4


def test_wide_tables_with_a_mask_attributes_and_stock(leopt, sales):
    def widened(values):
        dates = sales["date"].dt.strftime("%d.%m.%Y")
        return values.set_axis(pd.MultiIndex.from_arrays([sales["store"], sales["item"], dates])).unstack()

    in_stock = sales["demand"] % 4 > 0
    wide = widened(sales["demand"].where(in_stock, 0))
    wide.assign(Total=wide.sum(axis=1)).to_csv("wide.csv")
    widened(in_stock)[::-1].assign(**{"01.01.2030": True}).to_csv("in_stock.csv")
    items = pd.DataFrame({"margin": [1.5, 4.0, 9.0]}, SERIES)
    items[::-1].rename(columns=str.upper).to_csv("master.csv")
    leopt.write("stock.csv", "Item;Store;On hand\ntea;10;7\n007;2;0\ntea;2;3\ntea;99;5\n")
    command = (
        "decide stores.py wide.csv --observed in_stock.csv --attributes master.csv --forecaster empirical"
    )
    record = leopt.json(command, "--known", "stock=stock.csv:On hand")
    planner = in_python(lp.Empirical(), items).fit(*xy(sales), observed=in_stock)
    assert quantities(record) == pytest.approx(planner.decide(known={"stock": [0, 3, 7]}).iloc[0].tolist())
    assert record["roles"]["Total"] == "unused"

    leopt.write("stock.csv", "item,store,stock\ntea,10,7\n007,2,0\n")
    assert "stock.csv has no row for store 2, item tea" in leopt.error(command, "--known", "stock.csv")
    wide.astype(object).replace(wide.iloc[2, 0], "many").to_csv("wide.csv")
    assert "wide.csv, line 4, column" in leopt.error("decide stores.py wide.csv")


def test_a_large_plan_is_summed_up_with_its_changes(leopt):
    leopt.write("stores.py", STORES)
    names = pd.Index([f"store {number}" for number in range(1, 61)], name="store")
    pd.DataFrame(np.arange(60).repeat(3).reshape(60, 3), names, WEEKS[:3]).to_csv("wide.csv")
    leopt.write(
        "stock.csv", "store,stock\n" + "".join(f"{name},{25 * (name == 'store 30')}\n" for name in names)
    )
    command = "decide stores.py wide.csv --forecaster empirical --out orders.csv"
    leopt(command)
    assert leopt.read("orders.csv").splitlines()[::10][:2] == [
        "date,store,variable,quantity",
        "2025-01-27,store 10,order,9.0",
    ]
    screen = " ".join(leopt(command, "--known", "stock.csv").stdout.split())
    assert "order 60 59 1,745 59" in screen
    assert "1 line changed" in screen
    assert "store 30 order 4 29" in screen
    assert "Limits" not in screen
    leopt.write(
        "stores.py", STORES.replace("[lost >= 0]", "[lost >= 0, (cp.sum(order) <= 900).set_label('van')]")
    )
    assert "2025-01-27 van" in " ".join(leopt(command).stdout.split())


def test_a_long_plan_is_read_back_as_a_decision(leopt):
    leopt.write("days.csv", "fish,[red]\n10,1\n20,2\n30,3\n40,4\n")
    for name in "plan.csv", "plan.json":
        plan = leopt.json(f"decide shop.py days.csv --forecaster empirical --layout long --out {name}")
        value = leopt.json(f"evaluate shop.py --scenarios days.csv --decision {name}")["mean"]
        assert [value] == pytest.approx(plan["objective"])


def test_named_columns_stay_when_a_variable_is_added(leopt):
    leopt.write("days.csv", "fish,[red]\n10,1\n20,2\n")
    more = leopt.read("shop.py").replace(
        "model =", "spare = cp.Variable(2, bounds=[0, 1], name='spare')\nmodel ="
    )
    more = more.replace("(profit)", "(profit - cp.sum(spare))").replace("[order]", "[order, spare]")
    leopt.write("more.py", more.replace('{"order"', '{"spare": items, "order"'))
    for model in "shop.py", "more.py":
        for command in (
            f"solve {model} --scenarios days.csv",
            f"decide {model} days.csv --forecaster empirical",
        ):
            leopt(f"{command} --layout named --out plan.csv")
            assert leopt.read("plan.csv").startswith("order[fish],order[[red]]")


def test_keys_name_the_entries_of_a_model_without_labels(leopt, sales):
    leopt.write("shop.py", leopt.read("shop.py").replace(", labels=labels", ""))
    table = sales.query("item == 'tea'").drop(columns="item")
    table.assign(store="no " + table["store"].astype(str)).to_csv("tea.csv", index=False)
    (row,) = leopt.json("decide shop.py tea.csv --time date --keys store --forecaster empirical")["decisions"]
    assert row["order[no 10]"] > 60 > row["order[no 2]"]


@pytest.mark.parametrize("current", ["ordered", "orders.csv"])
def test_backtest_plays_as_python_does(leopt, sales, current):
    table = sales.assign(ordered=sales["demand"].shift(3, fill_value=0))
    table.drop(columns="demand").sample(frac=1, random_state=0).to_csv("orders.csv", index=False)
    table.to_csv("all.csv", index=False)
    wanted = lp.backtest(
        in_python(lp.Empirical()), *xy(table), current="ordered", start=-5, known={"stock": [9] * 3}
    )
    leopt(FIT)
    model = (
        "p.leopt"
        if current == "ordered"
        else "stores.py --time date --keys store,item --forecaster empirical"
    )
    command = f"backtest {model.replace('.py', '.py all.csv').replace('.leopt', '.leopt all.csv')} --start -5"
    more = ["--report", "page.html", "--units", "EUR"] * (current == "ordered")
    record = leopt.json(f"{command} --current {current} --known stock=9,9,9 --out periods.csv", *more)
    assert record["total"] == pytest.approx(wanted.total)
    periods = pd.read_csv("periods.csv")
    assert periods["current_value"].tolist() == pytest.approx(wanted.current.values.tolist())
    assert periods["stock[10,tea]"].tolist() == pytest.approx(wanted.states.iloc[:, 2].tolist())
    assert not more or "EUR a week" in leopt.read("page.html")


def test_backtest_replays_the_record_and_its_figures_agree(leopt, sales):
    table = sales.assign(open=np.arange(90) % 7 > 0)
    table.sample(frac=1, random_state=0).to_csv("all.csv", index=False)
    command = "backtest stores.py all.csv --time date --keys store,item --observed open --start -9"
    command += " --forecaster empirical --baseline point --replay recorded"
    shown = leopt(command, "--out", "periods.csv").stdout
    periods = pd.read_csv("periods.csv")
    net = periods.filter(like="stock[").to_numpy() + periods.filter(like="order[").to_numpy()
    net -= sales["demand"].to_numpy().reshape(-1, 3)[-9:]
    costs = np.maximum(net, -2 * net).sum(axis=1)
    assert periods["value"].to_numpy() == pytest.approx(costs)
    mean, total = (float(shown.split(f"\n{name} ")[1].split()[0]) for name in ("Mean cost", "Total"))
    assert (mean, total) == pytest.approx((costs.mean(), costs.sum()), rel=0.005)
