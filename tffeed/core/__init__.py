"""What every floor uses: `Column`, key paths, errors, the options, and the machine."""
