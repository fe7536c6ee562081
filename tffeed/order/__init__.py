"""Which rows go where. Integers only: nothing here sees data, threads or TensorFlow.

The order is a pure function of the layout, the options, the epoch and the step. Training is one
endless *run* of positions: position p is item `p % n` in the order of epoch `p // n`. A
`Schedule` cuts the run into steps and deals them to workers. An order says which item stands at
a position. A `View` says which rows of the table make up an item.
"""
