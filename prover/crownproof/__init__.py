"""crownproof: a neural-network verifier whose answers are checked in exact arithmetic."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from crownproof_check.errors import InputError
from crownproof_check.version import __version__

from .api import verify
from .result import Progress, Result, Witness

if TYPE_CHECKING:
    from .bundle import add_to_bundle
    from .differential.referee import judge_witness
    from .statistics.claim import NoClaim
    from .statistics.combination import combine
    from .statistics.conformal import conformal
    from .statistics.denoising import diffusion_denoiser
    from .statistics.samples import conformal_samples, hoeffding_samples, scenario_samples
    from .statistics.scenario import scenario
    from .statistics.smoothing import certify, predict
    from .statistics.trajectories import plan, trajectory
    from .statistics.validation import validate

# These load their libraries when first used, so that the command starts quickly.
_LAZY = {
    "NoClaim": "statistics.claim",
    "add_to_bundle": "bundle",
    "certify": "statistics.smoothing",
    "combine": "statistics.combination",
    "conformal": "statistics.conformal",
    "conformal_samples": "statistics.samples",
    "diffusion_denoiser": "statistics.denoising",
    "hoeffding_samples": "statistics.samples",
    "judge_witness": "differential.referee",
    "plan": "statistics.trajectories",
    "predict": "statistics.smoothing",
    "scenario": "statistics.scenario",
    "scenario_samples": "statistics.samples",
    "trajectory": "statistics.trajectories",
    "validate": "statistics.validation",
}

__all__ = [
    "InputError",
    "NoClaim",
    "Progress",
    "Result",
    "Witness",
    "__version__",
    "add_to_bundle",
    "certify",
    "combine",
    "conformal",
    "conformal_samples",
    "diffusion_denoiser",
    "hoeffding_samples",
    "judge_witness",
    "plan",
    "predict",
    "scenario",
    "scenario_samples",
    "trajectory",
    "validate",
    "verify",
]


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_LAZY[name]}", __name__), name)
