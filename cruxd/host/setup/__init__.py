"""Setting up a machine and its projects, and checking that they work."""
