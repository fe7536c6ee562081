"""Supply a pass from the members of a mix, each through the supply that suits it."""
