"""Regressions on products of simple factors."""
