"""What every command shares: its arguments, its output and its way to the server."""
