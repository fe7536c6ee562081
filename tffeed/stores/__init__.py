"""Encoded rows from wherever they are kept. `base` has the interface, `registry` the list."""
