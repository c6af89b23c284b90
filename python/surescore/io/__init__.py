"""Readers that turn other people's files and frames into Results."""

from surescore.io._read import read

__all__ = ["read"]
