"""Text tables as people save them: any usual separator, decimal commas, a title above the header, empty rows."""

from gabalab.tables.reading import read_parts, read_table
from gabalab.tables.table import TextTable, folded

__all__ = ["TextTable", "folded", "read_parts", "read_table"]
