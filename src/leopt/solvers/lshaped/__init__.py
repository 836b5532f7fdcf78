"""The L-shaped method, or Benders decomposition."""
