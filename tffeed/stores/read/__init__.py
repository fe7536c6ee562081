"""Rows that come from the user's code: `read`, and data sets with `__getitem__`."""
