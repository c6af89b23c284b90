"""What the rest of surescore uses from this package, beyond its public names."""

from surescore.report._json import to_json
from surescore.report._text import printable

__all__ = ["printable", "to_json"]
