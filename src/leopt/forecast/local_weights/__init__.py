"""`LocalWeights`."""
