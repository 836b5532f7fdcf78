"""Which policy decides best: `compare` and `backtest`."""
