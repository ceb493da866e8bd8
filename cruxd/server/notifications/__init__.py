"""Notifications: the pushes that reach the owner's phone."""
