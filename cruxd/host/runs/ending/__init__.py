"""Stopping a run, and judging how it ended."""
