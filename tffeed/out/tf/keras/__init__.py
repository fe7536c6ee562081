"""What Keras needs beside a dataset: inputs, and callbacks that follow and resume a fit."""
