"""Writes the schemas from the checker's record types: python certs/make_schema.py"""

import json
from pathlib import Path

import msgspec

from crownproof_check.certificate import Certificate, Step
from crownproof_check.statistics.records import Statistical

SCHEMAS = {
    "schema.json": ("Certificate", Certificate[list[Step]]),
    "statistics/schema.json": ("Statistical record", Statistical),
}


def schema_text(path: str = "schema.json") -> str:
    title, kind = SCHEMAS[path]
    schema = msgspec.json.schema(kind)
    definitions = schema.pop("$defs")
    root = definitions.pop(schema["$ref"].rpartition("/")[2]) if "$ref" in schema else schema
    root |= {"title": title, "$defs": definitions}
    return json.dumps({"$schema": "https://json-schema.org/draft/2020-12/schema", **root}, indent=1) + "\n"


if __name__ == "__main__":
    for path in SCHEMAS:
        (Path(__file__).parent / path).write_text(schema_text(path))
