"""What the rest of surescore uses from this package, beyond its public names."""

from surescore.io._columns import Columns

__all__ = ["Columns"]
