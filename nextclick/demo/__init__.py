"""`nextclick demo`: the whole system on one machine."""
