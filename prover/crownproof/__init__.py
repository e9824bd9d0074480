"""crownproof: a neural-network verifier whose answers are checked in exact arithmetic."""

from typing import TYPE_CHECKING

from crownproof_check.errors import InputError
from crownproof_check.version import __version__

from .result import Progress, Result, Witness

if TYPE_CHECKING:
    from .api import verify
else:

    def __getattr__(name: str) -> object:
        """Load torch only when it is needed, so that `crownproof --help` is quick."""
        if name == "verify":
            from .api import verify

            return verify
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


__all__ = ["InputError", "Progress", "Result", "Witness", "__version__", "verify"]
