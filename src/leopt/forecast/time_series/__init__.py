"""`TimeSeries`.

`forecaster` reads the tables and places each later `stretch` of periods. `joint_model` works on arrays.

`models` chooses each series' orders on its last 400 periods, and estimates their coefficients on the last
2,000. The covariates' effects come from generalized least squares with ARIMA, and with smoothing from least
squares on changes, net of the season. `swings` has the size of the errors at each place in the season and at
each lead, where an F test finds that it varies. Below daily data, places of the week can be always zero too.

Paths carry the error of each estimate. That of the level, trend, fixed season and covariates' effects is
joint, and grows with the lead and with unusual covariates. Each path draws its own size of shocks, which
gives Student's tails. Shocks are widened for the number of lags or smoothing coefficients. For the choice of
model, `rivals` share the paths: from two years of months, they make nearly all. They keep to the `order`,
`season` and `trend` that were given, and there are none beside a seasonal order or two lags of a kind.
"""
