"""What the agent CLIs that print one JSON event a line have in common."""
