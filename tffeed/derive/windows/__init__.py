"""Windows over a recipe's rows, and the last of them for a forecast."""
