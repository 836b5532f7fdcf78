"""`TimeSeries`."""
