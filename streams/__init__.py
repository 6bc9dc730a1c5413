"""Turns click records into visitors' states and live signals. It imports no other package of the project.

Each folder may import only those on lower lines:

    stages                        what the worker's agents run
    state                         visitors' states in Redis
    repartition, signals          the events topic's records; trends and item pairs
    erasure                       the ledger of erased visitors
    clicks, visitors              decoding records; sessions and windows
    schemas                       Avro and Protobuf as JSON; the schema registry
    transport, storage            Kafka and Redis clients; folders and buckets
    the modules beside this file  settings, errors, the event schema, positions and the partitioner
    jit                           numba support

`catalog` and `catalog_records` read catalogue items, with `clicks`. Only `stages`, `state` and
`transport` may import Faust, aiokafka or redis.
"""
