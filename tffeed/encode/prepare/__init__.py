"""The option `prepare`: learners turn rows into steps, and steps turn rows into model inputs."""
