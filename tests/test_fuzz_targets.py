"""The targets of fuzz.py, on seeded mutations and without atheris."""

import json
import random
from unittest import mock

import pytest

from conftest import LONG
from crownproof_check.check import check
from crownproof_check.errors import InvalidCertificate
from crownproof_check.files import digest
from crownproof_check.vnnlib import read_query
from fuzz import TARGETS, CertificateTarget, QueryTarget


def test_query_seeds_are_usable(tmp_path):
    target = QueryTarget(tmp_path)
    for seed in target.seeds:
        target(seed)
        assert read_query(target.file, target.network).atoms


def test_certificate_seeds_fail_by_strictness_alone(tmp_path):
    target = CertificateTarget(tmp_path)
    for document in target.documents:
        claim = document["claim"]
        target.file.write_text(json.dumps(document))
        with pytest.raises(InvalidCertificate, match=r"leaf\.bound|point\.witness"):
            check(target.file, network=target.network, query=target.false_of[claim])
        target.file.write_text(json.dumps(document | {"query": digest(target.true_of[claim].read_bytes())}))
        assert check(target.file, network=target.network, query=target.true_of[claim]).claim == claim


def test_acceptance_is_a_finding(tmp_path):
    target = CertificateTarget(tmp_path)
    with mock.patch("crownproof_check.check.check"), pytest.raises(AssertionError, match="accepted"):
        target(target.seeds[0])


@pytest.mark.parametrize("name", TARGETS)
def test_mutations_give_no_finding(name, tmp_path):
    target, rng, tried = TARGETS[name](tmp_path), random.Random(0), set()
    for _ in range(150 * LONG):
        seed = rng.choice(target.seeds)
        place = rng.randrange(len(seed))
        patch = rng.choice([rng.randbytes(1), b"", rng.choice(target.words).encode()])
        for data in (seed[:place] + patch + seed[place + rng.randrange(3) :], target.mutate(seed, rng)):
            target(data)
            tried.add(data)
    assert len(tried) > 150
