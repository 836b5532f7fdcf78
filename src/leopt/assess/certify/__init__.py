"""Certificates, and the replications and compromise decisions behind them."""
