"""Turns the Markdown that agents write into HTML that is safe to show."""
