"""Gemini CLI, from Google."""
