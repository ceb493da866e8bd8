"""Turns what agents write, their Markdown and their patches, into HTML that is safe to show."""
