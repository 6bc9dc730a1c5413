"""State and a model in, a list out."""
