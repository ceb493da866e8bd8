"""Measurements of cruxd, beside its peers and at scale. `make bench` runs them."""
