"""Text and pixels, made safe to put into the page."""

import base64
import re
import struct
import zlib
from typing import Any

import numpy as np
from markupsafe import Markup

from crownproof_check.exact import Array

# Control characters, what UTF-8 cannot hold, and the marks that reorder the text around them.
_HIDDEN = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\u202a-\u202e\u2066-\u2069]")


def visible(value: Any) -> Any:
    if isinstance(value, str) and not isinstance(value, Markup):
        return _HIDDEN.sub(lambda found: ascii(found[0])[1:-1], value)
    return value


def tag(name: str, *children: str, **attributes: str | float) -> Markup:
    """An element. Every child that is not itself `Markup`, and every attribute, is escaped."""
    pairs = Markup().join(
        Markup(' {}="{}"').format(
            key.rstrip("_").replace("_", "-"), visible(value) if isinstance(value, str) else f"{value:.5g}"
        )
        for key, value in attributes.items()
    )
    return Markup("<{0}{1}>{2}</{0}>").format(name, pairs, Markup().join(map(visible, children)))


def png(pixels: Array, palette: list[str] | None = None) -> str:
    """A data URI. `pixels` are bytes by row and column: greys, places in the palette, or triples of RGB."""
    height, width = pixels.shape[:2]
    rows = pixels.astype(np.uint8).reshape(height, -1)
    colours = 3 if palette else 2 if pixels.ndim == 3 else 0
    chunks = [b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, colours, 0, 0, 0)]
    if palette:
        chunks.append(b"PLTE" + bytes.fromhex("".join(palette).replace("#", "")))
    chunks += [b"IDAT" + zlib.compress(np.pad(rows, ((0, 0), (1, 0))).tobytes()), b"IEND"]
    body = b"".join(struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks)
    return "data:image/png;base64," + base64.b64encode(b"\x89PNG\r\n\x1a\n" + body).decode()
