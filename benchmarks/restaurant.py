"""What the options of the forecasters are worth: mean daily cost on the restaurant's held-out days.

python benchmarks/restaurant.py yaz_data.csv yaz_target.csv
"""

import argparse

from harness import print_table
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression
from sklearn.multioutput import MultiOutputRegressor

import leopt
from leopt.examples.restaurant import TRAINING_ROWS, encoded, history, problem


def forecasters():
    ols = encoded(LinearRegression())
    yield "OLS, default (jackknife)", leopt.Residuals(ols)
    for kind in "empirical", "jackknife+":
        yield f"OLS, kind={kind}", leopt.Residuals(ols, kind=kind)
    for switch in "normal", "scale", "outliers":
        yield f"OLS, {switch}=True", leopt.Residuals(ols, **{switch: True})
    for additive in False, True:
        yield f"RandomCoefficients, additive={additive}", leopt.RandomCoefficients(ols[0], additive=additive)
    forests = {
        "Forest": RandomForestRegressor(),
        "A forest per dish": MultiOutputRegressor(RandomForestRegressor()),
        "Forest, max_features=sqrt": RandomForestRegressor(max_features="sqrt"),
        "Forest, min_samples_leaf=5": RandomForestRegressor(min_samples_leaf=5),
    }
    for name, forest in forests.items():
        yield f"{name}, default (out of bag)", leopt.Residuals(encoded(forest))
        yield f"{name}, kind=empirical", leopt.Residuals(encoded(forest), kind="empirical")
    for method in "knn", "kernel", "tree", "forest":
        yield f"LocalWeights, {method}", leopt.LocalWeights(method)


def rows(X, Y):
    for name, forecaster in forecasters():
        planner = leopt.Prescriber(problem, forecaster).fit(X[:TRAINING_ROWS], Y[:TRAINING_ROWS])
        yield [name, f"{-planner.score(X[TRAINING_ROWS:], Y[TRAINING_ROWS:]):.1f}"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("features")
    parser.add_argument("targets")
    options = parser.parse_args()
    print_table(["Forecaster", "Daily cost"], rows(*history(options.features, options.targets)))
