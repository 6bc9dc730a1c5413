"""The catalogue in memory, indexed by item and by term. It imports nothing else of `inference`."""
