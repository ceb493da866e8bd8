"""Accounts, their tokens and their settings."""
