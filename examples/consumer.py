"""Print each visitor's newest list until Ctrl-C: `python consumer.py`. Needs confluent-kafka."""

import json
import os
import sys
from contextlib import closing, suppress

from confluent_kafka import Consumer

KAFKA = os.environ.get("NEXTCLICK_KAFKA", "localhost:9092")
TOPIC = os.environ.get(
    "NEXTCLICK_RECOMMENDATIONS_TOPIC", os.environ.get("NEXTCLICK_PREFIX", "") + "recommendations"
)

config = {"bootstrap.servers": KAFKA, "group.id": f"{TOPIC}-example", "auto.offset.reset": "earliest"}
newest = {}  # in a shop, this is the cache that pages read
with closing(Consumer(config)) as consumer, suppress(KeyboardInterrupt):
    consumer.subscribe([TOPIC])
    while True:
        if (message := consumer.poll(1)) is None:
            continue
        if message.error():
            print(message.error().str(), file=sys.stderr)
            continue
        answer = json.loads(message.value())
        user_id = answer["user_id"]
        # A list can come twice, or after a newer one. The highest seq is the newest.
        if user_id not in newest or answer["seq"] > newest[user_id]["seq"]:
            newest[user_id] = answer
            items = [item["item_id"] for item in answer["items"]]
            print(json.dumps({"user_id": user_id, "model": answer["model"], "items": items}), flush=True)
