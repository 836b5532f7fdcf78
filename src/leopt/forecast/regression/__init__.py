"""Regressions and their out-of-sample errors, which several forecasters share."""
