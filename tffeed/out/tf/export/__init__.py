"""A feeder and its model as one SavedModel."""
