"""What is known of a field before it has a codec: its columns, options and first rows."""
