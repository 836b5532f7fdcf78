"""From the user's table to features, targets and known data, with a row for each decision."""
