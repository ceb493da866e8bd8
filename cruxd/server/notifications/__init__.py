"""Notifications: the short alerts that reach the owner's phone."""
