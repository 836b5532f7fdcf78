"""The SMPS format: a core file in MPS, a time file that splits it into stages, and a stoch file."""
