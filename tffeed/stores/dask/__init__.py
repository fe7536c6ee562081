"""dask collections: what `meta` knows for free, what `survey` counts, and how `graph` computes."""
