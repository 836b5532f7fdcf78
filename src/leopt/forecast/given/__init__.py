"""The forms in which `GivenForecast` takes a forecast: one number, quantiles or sample paths."""
