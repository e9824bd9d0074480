"""The growing proof tree. Steps go to a scratch file at once; only their offsets stay in memory."""

from array import array
from collections.abc import Iterator, Sequence
from typing import IO

import msgspec

from crownproof_check.certificate import Leaf, Step

from .clock import Clock

_ENCODER = msgspec.json.Encoder()
SEPARATOR = b",\n"
Ending = Leaf | list[Step]  # a leaf, perhaps after steps of its own


class ProofTree:
    """A node is a run of steps, of which only the last may branch. Node 0 is the root."""

    def __init__(self, scratch: IO[bytes]) -> None:
        self._scratch, self._written = scratch, 0
        self._nodes = array("q", [0, 0, 0, 0])  # for each: offset, length, first child, number of children

    def fill(self, node: int, steps: Sequence[Step | Ending], children: int = 0) -> range:
        """Give an open node its steps, and return the open nodes that follow them."""
        first = len(self._nodes) // 4
        self._nodes[4 * node + 2 : 4 * node + 4] = array("q", [first, children])
        self._nodes.extend([0] * (4 * children))
        self.insert(node, steps)
        return range(first, first + children)

    def insert(self, node: int, steps: Sequence[Step | Ending]) -> None:
        """Set a node's steps, and leave its children as they are."""
        listed = [step for each in steps for step in (each if isinstance(each, list) else [each])]
        data = SEPARATOR.join(map(_ENCODER.encode, listed))
        self._nodes[4 * node : 4 * node + 2] = array("q", [self._written, len(data)])
        self._written += self._scratch.write(data)

    def pre_order(self, clock: Clock) -> Iterator[bytes]:
        """The steps of each node, as JSON values with commas between them."""
        waiting = [0]
        while waiting:
            clock.check()
            node = waiting.pop()
            offset, length, first, children = self._nodes[4 * node : 4 * node + 4]
            waiting += reversed(range(first, first + children))
            if length:
                self._scratch.seek(offset)
                yield self._scratch.read(length)
