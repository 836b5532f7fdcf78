"""`AutoForecast`, the default forecaster.

`reader` turns tables into `rows`, and `model` joins these steps.

1. `memory` keeps each series' seasons, and its level at several half-lives, by exponential smoothing.
   `features` reads from it what bears on a coming period.
2. Four `members` forecast the centre. Two are a robust ridge `regression`, on the plain and the logarithmic
   scale. Two are LightGBM `trees`: corrections to the better regression, and medians relative to the recent
   level. Monthly and quarterly histories add a regression on a smoothed season, and those under 250 periods
   one that rests on the level and the features alone.
3. Each member forecasts the later half of the history from fits to earlier rows, and `blend` gives them the
   shares with the least absolute error there. The first cycle of a season is not learned from. On a holiday
   that was found, and after a jump, the better regression decides alone. Without a time, folds are random.
4. `spread` learns the size of those errors. Their quantiles in that unit give the `shape`, which depends on
   how near zero the forecast is. A short history leans on Student's distribution. Past the farthest errors,
   the tails fall exponentially.
5. Each scenario ranks the series and leads as one past date's errors did: the Schaake shuffle of `copula`.

Steps 2 to 4 are fitted apart for each `band` of leads, up to a third of the history. `censored` outcomes are
drawn first, in four rounds of forecasting and drawing, under the normal, square-root or logarithmic Tobit
model that fits best.

A constant that is "tuned" was chosen on the development histories that benchmarks/decisions.py describes.
"""
