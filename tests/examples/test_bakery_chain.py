import json

import pandas as pd
from numpy.testing import assert_allclose
from typer.testing import CliRunner

from leopt.cli.app import app
from leopt.examples import bakery_chain


def test_orders_for_the_chain(data, tmp_path):
    files = data / "demand" / "bakery_data.csv", data / "demand" / "bakery_target.csv"
    X, Y, X_later, Y_later = bakery_chain.split(*files, share=0.1)
    planners = bakery_chain.planners()
    alone, learned = (planners[name].fit(X, Y) for name in ("history alone", "pooled"))
    assert learned.score(X_later, Y_later) > alone.score(X_later, Y_later)
    plan = learned.decide(X_later, {"oven": 9000})
    assert plan.shape == (24, 105)
    assert (plan == plan.round()).all(axis=None)
    assert plan.sum(axis=1).max() == 9000

    pd.concat([X, Y], axis=1).to_csv(tmp_path / "history.csv", index=False)
    X_later.to_csv(tmp_path / "next.csv", index=False)
    paths = [bakery_chain.__file__, str(tmp_path / "history.csv"), "--for", str(tmp_path / "next.csv")]
    options = "--time date --keys store,product --forecaster residuals --known oven=9000 --json"
    result = json.loads(
        CliRunner()
        .invoke(app, ["decide", *paths, "--out", str(tmp_path / "plan.csv"), *options.split()])
        .stdout
    )
    assert_allclose(result["objective"], plan.attrs["objective"])
    assert (pd.read_csv(tmp_path / "plan.csv", index_col="date").dtypes == "int64").all()
