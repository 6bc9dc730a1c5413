"""Send generated clicks to the click topic: `python producer.py [VISITORS]`. Needs confluent-kafka."""

import json
import os
import random
import sys
import time
import uuid

from confluent_kafka import Producer

KAFKA = os.environ.get("NEXTCLICK_KAFKA", "localhost:9092")
TOPIC = os.environ.get("NEXTCLICK_CLICKS_TOPIC", os.environ.get("NEXTCLICK_PREFIX", "") + "clicks")


def stop_on_failure(error, _message):
    if error:
        sys.exit(f"{TOPIC}: a click was not delivered: {error.str()}")


producer = Producer({"bootstrap.servers": KAFKA, "enable.idempotence": True, "message.timeout.ms": 30_000})
visitors = int(sys.argv[1]) if len(sys.argv) > 1 else 300
for _ in range(visitors):
    user_id, first = f"visitor-{uuid.uuid4().hex[:8]}", random.randrange(50)
    for item in range(first, first + 5):  # five related items, with consecutive ids
        click = {
            "user_id": user_id,
            "item_id": f"sku-{item}",
            "event_type": "view",
            "timestamp": int(time.time() * 1000),
            "event_id": uuid.uuid4().hex,  # a click that is sent twice then counts once
        }
        # The key keeps a visitor's clicks in order.
        producer.produce(TOPIC, json.dumps(click), key=user_id, on_delivery=stop_on_failure)
    producer.poll(0)
    if len(producer) > 50_000:  # its queue is bounded
        producer.flush()
producer.flush()
print(f"sent {5 * visitors} clicks to {TOPIC}")
