"""Run the user's code on rows: on a thread, in processes, or on the user's own workers.

A `Program` says what to call for each row, and a `Crew` runs it in tasks of a few milliseconds.
Nothing here knows about stores or epochs.
"""
