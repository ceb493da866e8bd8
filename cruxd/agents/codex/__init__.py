"""Codex, from OpenAI."""
