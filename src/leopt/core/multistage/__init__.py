"""More than two stages: the periods of a model, and the processes that give their outcomes."""
