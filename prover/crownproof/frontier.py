"""Open domains, as rows of tensors."""

from collections.abc import Container, Iterator
from dataclasses import dataclass, fields

import torch
from torch import Tensor


@dataclass
class Domains:
    node: Tensor  # in the proof tree
    goal: Tensor
    depth: Tensor  # splits on the path
    share: Tensor  # of the whole proof, for the progress line
    bound: Tensor
    strikes: Tensor  # splits in a row that floats could not make use of
    low: Tensor  # the input box; it has no columns if all domains share one
    high: Tensor
    blame: Tensor  # of each input, for the neurons that are unstable
    lower: Tensor  # hidden vectors of the searched net, from here on
    upper: Tensor
    theta: Tensor
    order: Tensor  # 1 + the depth at which a neuron was split, negated for z <= 0; 0 if it was not
    mu: Tensor
    gamma: Tensor

    def __len__(self) -> int:
        return len(self.node)

    def columns(self) -> Iterator[Tensor]:
        return (getattr(self, field.name) for field in fields(self))

    def __getitem__(self, rows: Tensor | slice) -> "Domains":
        return Domains(*(column[rows] for column in self.columns()))

    def without(self, rows: Container[int]) -> "Domains":
        return self[self.node.new_tensor([row for row in range(len(self)) if row not in rows])]


class Frontier:
    """Hands out the worst domains first. Past half of its memory it goes depth first, and stops growing."""

    def __init__(self, first: Domains, max_bytes: int) -> None:
        row_bytes = sum(column.shape[1:].numel() * column.element_size() for column in first.columns())
        self._capacity = max(max_bytes // row_bytes, 2 * len(first))
        self._rows = Domains(*(c.new_empty(self._capacity, *c.shape[1:]) for c in first.columns()))
        self._size = 0
        self.push(first)

    def __len__(self) -> int:
        return self._size

    @property
    def worst_bound(self) -> float | None:
        return float(self._rows.bound[: self._size].min()) if self._size else None

    def remaining(self) -> Domains:
        return self._rows[: self._size]

    def truncate(self, size: int) -> None:
        """Undo the pushes since the frontier had this size. There must have been no pop."""
        self._size = size

    def push(self, domains: Domains) -> None:
        end = self._size + len(domains)
        if end > len(self._rows):  # one domain at a time still needs a row for each level of its path
            self._rows = Domains(*(torch.cat([c, c[: len(domains) + 256]]) for c in self._rows.columns()))
        for column, new in zip(self._rows.columns(), domains.columns(), strict=True):
            column[self._size : end] = new
        self._size = end

    def pop(self, count: int, dive: bool = False) -> Domains:
        """Up to `count` domains, as far as there is room for the children. A dive takes the deepest."""
        count = max(1, min(count, self._size, (self._capacity - self._size) // 8))
        rows = self._rows[: self._size]
        priority = rows.depth if dive or 2 * self._size > self._capacity else -rows.bound
        chosen = priority.topk(count, sorted=False).indices
        batch = rows[chosen]

        self._size -= count
        stays = torch.ones(count, dtype=torch.bool, device=chosen.device)
        stays[chosen[chosen >= self._size] - self._size] = False
        holes, movers = chosen[chosen < self._size], stays.nonzero()[:, 0] + self._size
        for column in rows.columns():
            column[holes] = column[movers]
        return batch
