"""Turns visitors' views and a model into lists.

From the top down: `agent` (the Faust agent), `recommender` (the current model), `ranking`, `candidates`,
`shortlist`, `requests`, then `model` and `catalog`, and the table in `sources`. `list_json` and
`interest_names` write the output, and `hit_rate` and `rank_metrics` score it.

It may import `streams`. Only `agent` may import Kafka, Redis or Faust.
"""
