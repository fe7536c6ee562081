"""Blocks for their consumers: NumPy batches here, and all that needs TensorFlow in `tf`."""
