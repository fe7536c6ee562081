"""Tables give encoded rows by position: from memory, from chunks, or from a cache."""
