"""Leads: the standing agents that direct a project."""
