"""A trained model: its arrays, the maths that applies them, and the store of its versions.

Of `inference`, it may import only `sources` and `settings`.
"""
