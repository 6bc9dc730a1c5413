"""The methods that the backtest compares the engine with.

May import `inference`, `streams` and `offline_training.data`, and from `evaluation` only `cases` and
`timeline`.
"""
