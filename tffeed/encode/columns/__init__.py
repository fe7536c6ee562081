"""What codecs do to one column: check, shape, cast, parse, number and pad it."""
