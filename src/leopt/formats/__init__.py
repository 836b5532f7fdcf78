"""Files: SMPS instances here, and tables in `leopt.formats.tables`, which needs pandas."""
