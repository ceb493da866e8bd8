"""Schedules: tasks that start by the clock."""
