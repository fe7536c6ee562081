"""Iterators.

A `reader` thread opens the `stream` and packs its `items` or `rows`. A `cursor` encodes and mixes
them, and a `place` moves one pass through its epochs. `once` has what a one-shot stream adds.
"""
