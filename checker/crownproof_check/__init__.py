"""The trusted half of crownproof: it reads a model and a query, and checks a certificate exactly.

The entry point is `crownproof_check.check.check`. The rules are specified in certs/SPEC.md.
Statistical records have a package of their own, `statistics`, which no check of a certificate loads.
"""
