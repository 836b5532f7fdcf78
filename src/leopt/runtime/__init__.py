"""How work is run: threads, workers, checkpoints, compilation and stopping."""
