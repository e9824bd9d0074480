"""Property tests are seeded and quick. With CROWNPROOF_LONG=N they try N times as many cases."""

import os

from hypothesis import HealthCheck, settings

LONG = int(os.environ.get("CROWNPROOF_LONG", "1"))

settings.register_profile(
    "crownproof",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=50 * LONG,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("crownproof")


def examples(count):
    """Settings for a property test that tries `count` cases in the quick mode."""
    return settings(max_examples=count * LONG)
