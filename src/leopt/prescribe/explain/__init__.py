"""`Prescriber.explain`: why one decision is what it is, and what another would cost."""
