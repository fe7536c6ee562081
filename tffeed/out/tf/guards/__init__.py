"""Refuse the uses of a dataset that would go wrong in silence."""
