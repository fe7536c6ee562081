"""Iterators: `stream` opens them, and `items` and `rows` turn what they give into columns."""
