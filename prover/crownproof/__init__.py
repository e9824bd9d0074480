"""crownproof: a neural-network verifier whose answers are checked in exact arithmetic."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from crownproof_check.errors import InputError
from crownproof_check.version import __version__

from .api import verify
from .result import Progress, Result, Witness

if TYPE_CHECKING:
    from .bundle import add_to_bundle
    from .campaign.running import run
    from .campaign.sharding import check_in_shards
    from .differential.comparison import diff
    from .differential.referee import judge_witness
    from .differential.tools import Scripts, Solver, Template
    from .generation.generate import generate
    from .generation.shrink import shrink
    from .instances import Instance, read_instances
    from .questions.bracketing import radius
    from .questions.ranges import bounds
    from .questions.robustness import robust
    from .reports.api import report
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
    "Instance": "instances",
    "NoClaim": "statistics.claim",
    "Scripts": "differential.tools",
    "Solver": "differential.tools",
    "Template": "differential.tools",
    "add_to_bundle": "bundle",
    "bounds": "questions.ranges",
    "certify": "statistics.smoothing",
    "check_in_shards": "campaign.sharding",
    "combine": "statistics.combination",
    "conformal": "statistics.conformal",
    "conformal_samples": "statistics.samples",
    "diff": "differential.comparison",
    "diffusion_denoiser": "statistics.denoising",
    "generate": "generation.generate",
    "hoeffding_samples": "statistics.samples",
    "judge_witness": "differential.referee",
    "plan": "statistics.trajectories",
    "predict": "statistics.smoothing",
    "radius": "questions.bracketing",
    "read_instances": "instances",
    "report": "reports.api",
    "robust": "questions.robustness",
    "run": "campaign.running",
    "scenario": "statistics.scenario",
    "scenario_samples": "statistics.samples",
    "shrink": "generation.shrink",
    "trajectory": "statistics.trajectories",
    "validate": "statistics.validation",
}

__all__ = [
    "InputError",
    "Instance",
    "NoClaim",
    "Progress",
    "Result",
    "Scripts",
    "Solver",
    "Template",
    "Witness",
    "__version__",
    "add_to_bundle",
    "bounds",
    "certify",
    "check_in_shards",
    "combine",
    "conformal",
    "conformal_samples",
    "diff",
    "diffusion_denoiser",
    "generate",
    "hoeffding_samples",
    "judge_witness",
    "plan",
    "predict",
    "radius",
    "read_instances",
    "report",
    "robust",
    "run",
    "scenario",
    "scenario_samples",
    "shrink",
    "trajectory",
    "validate",
    "verify",
]


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_LAZY[name]}", __name__), name)
