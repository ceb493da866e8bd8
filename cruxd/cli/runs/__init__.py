"""Runs: from the queue to one outcome."""
