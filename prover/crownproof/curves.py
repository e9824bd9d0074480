"""The checker's curves in floats, and the lines that bound them. The last dimension is a layer's variables.

Any slope gives a valid line, since its offset is then found exactly. So one number for each variable does
the work of both alpha and beta. In a product, variable i holds the slope on z_i of its pair's plane, and
the pair's first variable holds the offset.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from crownproof_check.curves import Curve

BISECTIONS = 9
BITS = {torch.float32: (23, 29), torch.float64: (44, 48)}  # of slopes and of values, by the search's type
FINEST = 400


class Function:
    """A curve of one variable."""

    def __init__(
        self, value: Callable[[Tensor], Tensor], derivative: Callable[[Tensor], Tensor],
        turn: Callable[[Tensor], Tensor],
    ) -> None:  # fmt: skip
        """The derivative is k nowhere but at -turn(k) or turn(k), which may be NaN."""
        self.value, self.derivative, self.turn = value, derivative, turn

    def shared(self, on_a: Tensor) -> Tensor:
        """Each variable's coefficient, for the unit that it is an operand of."""
        return on_a

    def summed(self, parts: Tensor) -> Tensor:
        return parts

    def operands(self, values: Tensor) -> Sequence[Tensor]:
        return [values]

    def _over(self, function: Callable[[Tensor], Tensor], low: Tensor, high: Tensor) -> tuple[Tensor, Tensor]:
        """The range of a function that is monotone on each side of 0."""
        values = function(torch.stack([low, high, low.relu().minimum(high)]))
        return values.amin(0), values.amax(0)

    def range(self, low: Tensor, high: Tensor) -> tuple[Tensor, Tensor]:
        return self._over(self.value, low, high)

    def slopes(self, low: Tensor, high: Tensor) -> tuple[Tensor, Tensor]:
        return self._over(self.derivative, low, high)

    def touch(self, slope: Tensor, sign: Tensor, low: Tensor, high: Tensor) -> tuple[Tensor, Tensor]:
        """The offset of the line that lies below (sign 1) or above (-1), and where it touches."""
        turn = self.turn(slope).nan_to_num(0)
        points = torch.stack([low.expand_as(turn), high.expand_as(turn), -turn, turn])
        points[2:].clamp_(low, high)
        least, which = ((self.value(points) - slope * points) * sign).min(0)
        return least * sign, points.gather(0, which[None])[0]

    def best(self, sign: Tensor, low: Tensor, high: Tensor) -> Tensor:
        """The slope of the line that comes nearest at the middle of the interval."""
        least, greatest = self.slopes(low, high)
        slope, step, middle = (
            (least + greatest) / 2 * sign.abs(),
            (greatest - least) / 4 * sign,
            (low + high) / 2,
        )
        for _ in range(BISECTIONS):
            slope, step = slope + step * (middle - self.touch(slope, sign, low, high)[1]).sign(), step / 2
        return slope


class Product(Function):
    def __init__(self) -> None:
        super().__init__(lambda z: z * _partners(z), _partners, torch.clone)

    def shared(self, on_a: Tensor) -> Tensor:
        return on_a + _partners(on_a)

    def summed(self, parts: Tensor) -> Tensor:
        return parts + _partners(parts)

    def operands(self, values: Tensor) -> Sequence[Tensor]:
        return values.chunk(2, -1)

    def _corners(self, low: Tensor, high: Tensor) -> tuple[Tensor, Tensor]:
        return torch.stack([low, low, high, high]), _partners(torch.stack([low, high, low, high]))

    def range(self, low: Tensor, high: Tensor) -> tuple[Tensor, Tensor]:
        values = torch.mul(*self._corners(low, high))
        return values.amin(0), values.amax(0)

    def slopes(self, low: Tensor, high: Tensor) -> tuple[Tensor, Tensor]:
        return _partners(low), _partners(high)

    def touch(self, slope: Tensor, sign: Tensor, low: Tensor, high: Tensor) -> tuple[Tensor, Tensor]:
        """The best planes touch at two corners at once, so `where` is a soft choice among the four."""
        x, y = self._corners(low.expand_as(slope), high.expand_as(slope))
        gaps = (x * (y - slope) - _partners(slope) * y) * sign
        least, area = gaps.amin(0), ((high - low) * _partners(high - low)).clamp(min=1e-30)
        return least * sign, (((least - gaps) * 32 / area).softmax(0) * x).sum(0)

    def best(self, sign: Tensor, low: Tensor, high: Tensor) -> Tensor:
        return _partners(low + high) / 2 * sign.abs()


def _partners(values: Tensor) -> Tensor:
    return values.roll(values.shape[-1] // 2, -1)


def function_of(curve: Curve) -> Function:
    n = curve.exponent
    return {
        "sigmoid": Function(
            torch.sigmoid, lambda z: z.sigmoid() * (-z).sigmoid(), lambda k: (0.5 / k - 1).acosh()
        ),
        "tanh": Function(torch.tanh, lambda z: z.cosh() ** -2, lambda k: (2 / k - 1).acosh() / 2),
        "atan": Function(torch.atan, lambda z: 1 / (1 + z * z), lambda k: (1 / k - 1).sqrt()),
        "power": Function(
            lambda z: z**n, lambda z: n * z ** (n - 1), lambda k: (k / n).abs() ** (1 / (n - 1))
        ),
        "product": Product(),
    }[curve.name]


def grid_for(sizes: Tensor, bits: int) -> Tensor:
    """For each row, the grid on which its largest entry takes so many bits."""
    return (bits - sizes.abs().nan_to_num(0, 0, 0).amax(-1, keepdim=True).frexp().exponent).clamp(0, FINEST)


class Grids(NamedTuple):
    """Of each row's lines. Those not `stated` are the checker's level ones."""

    stated: Tensor
    slopes: Tensor  # a column for each operand
    offset: Tensor
    range: Tensor


class Lines(NamedTuple):
    """With grids they are in float64, and the checker will accept them."""

    slope: Tensor
    offset: Tensor
    touch: Tensor
    grids: Grids | None = None


class Bend(NamedTuple):
    """One curved layer over its intervals, with the default slopes of its lower and upper lines."""

    low: Tensor
    high: Tensor
    below: Tensor
    above: Tensor

    @staticmethod
    def of(function: Function, low: Tensor, high: Tensor) -> "Bend":
        signs = low.new_tensor([1, -1]).view(2, *[1] * low.dim())
        return Bend(low, high, *function.best(signs, low[None], high[None]))

    def lines(self, function: Function, above: Tensor, shift: Tensor | float, final: bool) -> Lines:
        """For each unit the upper line or the lower one, whose slope differs from the default by `shift`."""
        slope, sign = torch.where(above, self.above, self.below) + shift, 1 - 2 * above.to(self.low.dtype)
        if not final:
            return Lines(slope, *function.touch(slope, sign, self.low, self.high))
        (slope_bits, bits), low, high = BITS[self.low.dtype], self.low.double(), self.high.double()
        least, greatest = function.range(low, high)
        range_grid = grid_for(size := least.abs().maximum(greatest.abs()), bits)
        stated = greatest - least > 16 * unit(range_grid)
        parts = function.operands(slope.double().nan_to_num(0, 0, 0) * stated)
        grids = [grid_for(part, slope_bits) for part in parts]
        slope = torch.cat([(k / unit(g)).round() * unit(g) for k, g in zip(parts, grids, strict=True)], -1)
        offset, touch = function.touch(slope, sign, low, high)
        stated = stated & offset.isfinite()
        offset_grid = grid_for(size.maximum(slope.abs() * high.maximum(-low)), bits)
        level = _outward(torch.where(above, greatest, least), sign, range_grid)
        offset = torch.where(stated, _outward(offset, sign, offset_grid), level)
        return Lines(slope, offset, touch, Grids(stated, torch.cat(grids, -1), offset_grid, range_grid))


def unit(grid: Tensor) -> Tensor:
    return torch.exp2(-grid.double())


def _outward(values: Tensor, sign: Tensor, grid: Tensor) -> Tensor:
    """On the grid, and at least half a unit further out, which is more than float64 has lost."""
    return (values * sign / unit(grid) - 0.5).floor() * unit(grid) * sign
