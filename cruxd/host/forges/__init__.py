"""Forges: a thread's pull request, and the issues that become threads."""
