"""Threads: their states, posts, needs and the tail."""
