"""Show a feeder's data: as a summary, as statistics and as pictures."""
