"""What a query declares, found without reading its assertions."""

from contextlib import suppress
from pathlib import Path

from crownproof_check import files, limits
from crownproof_check.declarations import Declarations
from crownproof_check.errors import InputError
from crownproof_check.forms import Text

from .api import Arithmetic


def declared_arithmetic(query: Path) -> Arithmetic:
    """That of a 2.0 query's first network, or else `real`. Faults are left to the query's reader."""
    declared = Declarations(None)
    with suppress(InputError, ValueError):
        text = bytes(files.content(query, limits.QUERY_BYTES)).decode("utf-8-sig", errors="replace")
        for form in Text().forms(text, lambda _: None) if "declare-network" in text else ():
            declared.declare(form, False)
            if declared.networks:
                break
    return "float32" if declared.arithmetic == "float32" else "real"
