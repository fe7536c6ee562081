"""A schema is planned once, then applied to every block.

`plan` learns a `Schema` from a sample, or binds a given one to new data. A schema holds one codec
for each field. An `Encoder` turns raw columns into checked `Rows`: final dtypes, gaps filled,
labels as ids. `Outputs` finishes those into what a model takes: padding, one-hot and weights.

    fields    which columns and options each field has
    codecs    one class for each kind of field
    columns   what codecs do to one column
    prepare   the learners and steps of the option `prepare`
    reuse     a learnt schema on other data
"""
