"""Each library's data as `Column`s, one library a file. Judging them is left to encode."""
