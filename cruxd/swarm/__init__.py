"""Standing leads as pure functions: what to start or stop, with which command and brief."""
