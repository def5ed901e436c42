"""Choosing a regression's terms, one at a time."""
