"""Hosts: the machines that take work, and their start gates."""
