"""Writes schema.json from the checker's record types: python certs/make_schema.py"""

import json
from pathlib import Path

import msgspec

from crownproof_check.certificate import Certificate, Step


def schema_text() -> str:
    schema = msgspec.json.schema(Certificate[list[Step]])
    name = schema["$ref"].rpartition("/")[2]
    root = schema["$defs"].pop(name) | {"title": "Certificate", "$defs": schema["$defs"]}
    return json.dumps({"$schema": "https://json-schema.org/draft/2020-12/schema", **root}, indent=1) + "\n"


if __name__ == "__main__":
    Path(__file__).with_name("schema.json").write_text(schema_text())
