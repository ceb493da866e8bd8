"""What a signed-in browser is shown, and what its forms do."""
