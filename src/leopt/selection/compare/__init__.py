"""`compare`: which candidate decides best on rows that it has not seen."""
