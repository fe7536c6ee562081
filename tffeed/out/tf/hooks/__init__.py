"""Run the user's hooks in the graph, and keep labels, weights and padding in step with x."""
