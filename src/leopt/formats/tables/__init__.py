"""Delimited text tables, as people and spreadsheets save them."""

from leopt.formats.tables.csv_files import read_table, write_table
from leopt.formats.tables.table import UNNAMED, Table

__all__ = ["UNNAMED", "Table", "read_table", "write_table"]
