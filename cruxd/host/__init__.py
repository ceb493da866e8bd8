"""The machine that workers run on: it launches them, watches them and judges how they ended."""
