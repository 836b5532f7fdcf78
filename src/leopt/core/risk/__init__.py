"""Risk measures, which take the place of the mean."""
