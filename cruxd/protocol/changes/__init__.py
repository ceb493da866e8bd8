"""Changes: threads that pass gates, with their crew and the coordinator."""
