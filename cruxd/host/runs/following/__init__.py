"""Watching a live run: its output, its progress and its supervisor."""
