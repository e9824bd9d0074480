"""crownproof: a neural-network verifier whose answers are checked in exact arithmetic."""

from crownproof_check.errors import InputError
from crownproof_check.version import __version__

from .api import verify
from .result import Progress, Result, Witness

__all__ = ["InputError", "Progress", "Result", "Witness", "__version__", "verify"]
