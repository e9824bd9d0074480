"""Property tests are seeded and quick. With CROWNPROOF_LONG=N they try N times as many cases."""

import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

EXAMPLES = Path(__file__).parent.parent / "examples"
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


@pytest.fixture(scope="session")
def digits_proof(tmp_path_factory):
    """A certificate with neuron splits, its model and its query."""
    from crownproof import verify

    model, query = EXAMPLES / "digits/model.onnx", EXAMPLES / "digits/robust.vnnlib"
    return (
        verify(query, network=model, proof=tmp_path_factory.mktemp("digits") / "proof.json").proof,
        model,
        query,
    )
