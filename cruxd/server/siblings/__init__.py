"""Siblings: threads that attempt one task with different agents, of which one is merged."""
