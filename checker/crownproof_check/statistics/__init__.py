"""Checks statistical records against the data that they name.

The entry point is `crownproof_check.statistics.check.check_record`. The rules are specified in
certs/STATISTICS.md.
"""
