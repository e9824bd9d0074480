"""Tests other verifiers against certificates."""
