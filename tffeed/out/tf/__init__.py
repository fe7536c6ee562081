"""Blocks into tf.data, hooks, Estimator and Keras. Only this package imports TensorFlow."""
