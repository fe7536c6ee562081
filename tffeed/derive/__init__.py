"""Recipes from recipes: other options or data, parts, windows and caches."""
