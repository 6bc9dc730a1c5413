"""Turns visitors' views and a model into lists.

From the top down: `agent` (the Faust agent), `recommender` (the current model, and lists as JSON), `ranking`,
`candidates`, `shortlist`, then `model` and `catalog`, and the table in `sources`. It may import `streams`;
only `agent` may import Kafka, Redis or Faust.
"""
