"""One pass over the data, from one frozen `Request`: threads, read-ahead, errors and shutdown.

A pass is a generator of blocks. It never waits for long: when nothing is ready it yields None,
so that its consumer can notice a cancellation or an interrupt. Closing it stops its threads.
"""
