"""Confines a command with bubblewrap. It knows nothing of threads, runs or agent CLIs."""
