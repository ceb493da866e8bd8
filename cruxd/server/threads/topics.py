"""The topics of events that more than one feature needs to name."""

QUIET = "gates"  # an event with this topic shows on its thread, and wakes no lead
