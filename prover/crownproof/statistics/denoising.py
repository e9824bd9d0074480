"""A diffusion model as the denoiser in front of a smoothed classifier."""

import math
from collections.abc import Callable

import torch
from numpy.typing import ArrayLike
from torch import Tensor

from crownproof_check.errors import InputError

from ..doubles import to_float
from .numbers import Number, positive


def diffusion_denoiser(
    predict_noise: Callable[[Tensor, Tensor], Tensor], alphas_cumprod: ArrayLike, *, sigma: Number
) -> Callable[[Tensor], Tensor]:
    """One step of denoising, at the first time t whose noise level (1 - a_t) / a_t reaches sigma^2.

    `predict_noise(x_t, t)` takes a batch and its times. `sigma` is in the units of its inputs. The match only
    affects accuracy: the guarantee holds for any denoiser.
    """
    kept = torch.as_tensor(alphas_cumprod, dtype=torch.float64)
    reached = ((1 - kept) / kept >= to_float(positive(sigma, "sigma")) ** 2).nonzero()
    if not len(reached):
        raise InputError(f"no time of the schedule is as noisy as sigma {sigma}")
    time = int(reached[0])
    signal = float(kept[time])

    def denoise(points: Tensor) -> Tensor:
        times = torch.full((len(points),), time, device=points.device)
        return points - math.sqrt(1 / signal - 1) * predict_noise(math.sqrt(signal) * points, times)

    return denoise
