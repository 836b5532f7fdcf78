"""What each decision can be expected to bring, given that the forecast was itself estimated.

`refits` shows how far the forecast could be off by chance. `overlooked` finds what it misses by its form, by
regressing the errors of its `record` with `effects`. `truths` turns both into distributions that the
outcome could truly have, and `outlook` evaluates the decision in each.

The truths keep to the declared range, and to what all scenarios share, such as whole numbers. Each refit
also decides, and what that loses on the real forecast (the optimizer's curse) comes off the estimate and
each interval's bad end. The prediction interval is the shortest, with Frey's correction.

Refits are to halves of whole dates, in runs that follow the errors' autocorrelation, and keep the whole
history's hull. Those of a forecaster of paths are to series that it generates, and only its spread is
corrected. A forecaster whose errors are not out of sample is judged by its `out_of_sample` stand-in.
"""
