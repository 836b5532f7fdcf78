"""Steps with integers under SDDP: their programs, and the Lagrangian cuts of SDDiP (Zou, Ahmed and Sun)."""
