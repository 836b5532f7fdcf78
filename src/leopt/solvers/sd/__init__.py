"""The regularized Stochastic Decomposition of Higle and Sen, and of Sen and Liu. In each iteration:

- Eight new observations, or 0.2% more if that is larger, are solved at the incumbent and at the candidate. An
  infeasible one gives a feasibility cut.
- New duals are stored for each independent part of the second stage. With uncertain costs the basis is kept,
  and used only where it is dual feasible.
- Each observation takes its best stored dual. The incumbent's cut is updated, not rebuilt.
- A cut made at `t` observations counts at `k` as `(t/k) cut + (1 - t/k) L`.
- DAQP solves the proximal master over at most `n + 3` cuts. The candidate becomes the incumbent if it
  realizes a fifth of its predicted gain.
- It stops if the duals of the last window raised the estimate by less than 3%, 1% or 0.1%, by the preset, and
  the master gains less than the tolerance in 95% of 40 bootstrap resamples.

Two things depart from the papers. `L` is not a constant but the new observations' own tangent at the
incumbent, which their duals prove to be a lower bound. So no model needs a known least cost, and cuts stay
useful where costs lie far above it. And both stopping tests are relative to the objective, with the proximal
weight taken from the scaled problem, so that no unit matters. A constant that enlarges the objective is left
out, and an objective whose terms cancel counts as 5% of their size.
"""
