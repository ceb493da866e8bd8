"""cruxd runs headless coding agents, and gives every run exactly one true outcome."""

__version__ = "0.2.0"
