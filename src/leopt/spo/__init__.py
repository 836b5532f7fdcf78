"""Smart predict-then-optimize: predictions of costs that are trained for the decisions that they lead to."""
