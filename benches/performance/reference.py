"""To be filled."""

from .harness import Table

TABLES: dict[str, Table] = {}
