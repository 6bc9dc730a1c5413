"""One module for each row of `inference.sources.SOURCES`.

A module defines one or both of these steps, which take the RankingContext and the Task:

    nominate        adds items to the shortlist
    add_features    fills the source's rows of `context.values` for every place; they start at 0

It may import `shortlist`, `model`, `catalog` and `sources`.
"""
