"""A `Prescriber` of a `Multistage`: from a history to a policy."""
