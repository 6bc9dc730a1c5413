"""Trains a model version from click logs, and evaluates it. `train.py` is the place to start.

`readers` reads log and catalogue files, and `data` arranges a log for training. `factorisation`, `hmm` and
`candidate_tables` fit the models behind the candidate sources, and `ranker` fits the network that combines
them. `evaluation` holds the backtest and the quality gate. They share `settings`, `pool` (threads),
`warm_start` (what is reused from the previous version) and `replay` (the engine run over a log).

May import `inference` and `streams`. Imports neither `nextclick` nor any Kafka, Faust or Redis client.
"""
