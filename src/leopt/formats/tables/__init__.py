"""Tables as people and spreadsheets save them: delimited text, workbooks and Parquet."""

from leopt.formats.tables.read_table import open_table, read_table
from leopt.formats.tables.table import UNNAMED, Table
from leopt.formats.tables.write_table import write_table

__all__ = ["UNNAMED", "Table", "open_table", "read_table", "write_table"]
