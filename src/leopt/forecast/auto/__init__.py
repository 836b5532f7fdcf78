"""`AutoForecast`, the default forecaster.

`forecaster` turns tables into `rows`. `memory` sums up the periods that are over, and `features` reads from
it what bears on a coming one. For each band of leads, `blend` weighs `regression` and `trees` by their
forward errors, and `spread` learns the size and shape of what is left. `model` puts these together.

A constant that is "tuned" was chosen on the development histories that benchmarks/decisions.py describes.
"""
