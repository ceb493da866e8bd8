"""Letting a thread, or its project, reach what its sandbox has blocked."""
