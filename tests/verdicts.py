"""Each checker's answer as one word: "sat", "unsat", "vacuous", or the condition that is broken."""

import naive_checker
from crownproof_check.check import check
from crownproof_check.errors import InvalidCertificate


def verdict(certificate, **options):
    try:
        receipt = check(certificate, **options)
    except InvalidCertificate as refusal:
        return refusal.rule
    return "vacuous" if receipt.vacuous else receipt.claim


def naive_verdict(certificate, **options):
    try:
        return naive_checker.check(certificate, **options)
    except naive_checker.Refused as refusal:
        return refusal.args[0]
