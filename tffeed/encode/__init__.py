"""A schema is planned once, then applied to every block.

`plan` learns a `Schema` from a sample, or binds a given one to new data. An `Encoder` turns raw
columns into checked `Rows`: final dtypes, gaps filled, labels as ids. That form is what buffers
and caches hold. `Outputs` finishes rows into what a model takes: padding, one-hot and weights.
"""
