"""Sources give rows as `Column`s, one library a file. They convert, and leave judging to encode."""
