"""Bytes in, state out."""
