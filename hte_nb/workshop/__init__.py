"""The lessons, and the check on their exercises."""

from .exercises import check

__all__ = ["check"]
