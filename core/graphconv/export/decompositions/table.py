"""The table that the modules of this package fill."""

from graphconv.export.table import KindTable

DECOMPOSITIONS = KindTable()
