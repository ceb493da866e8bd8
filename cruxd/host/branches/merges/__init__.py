"""What a thread's branch would add to its target: showing that, and landing it."""
