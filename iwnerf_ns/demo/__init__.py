"""A small scene of the project's own, and the walk through the product that uses it."""
