"""Where an event lies in Kafka: in the click topic that it came from, and in the events topic."""

from typing import NamedTuple

INDEX_BITS = 20  # a position in a source is offset << INDEX_BITS | the event's index in its record
MAX_ROWS = 4096  # of a record of the events topic, where a position is offset * MAX_ROWS + row


class SourcePartition(NamedTuple):
    """A partition of a click topic. The id distinguishes a re-created topic, whose offsets restart at 0."""

    topic: str
    topic_id: str
    partition: int


HighWaterMarks = dict[SourcePartition, int]  # the highest position applied from each source
