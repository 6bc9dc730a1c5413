"""Logs in, a model version out."""
