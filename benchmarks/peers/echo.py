"""Two bare hops through the broker: from the click topic to the events topic, and on to the lists."""

from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition

from nextclick.settings import load_settings


def main() -> None:
    settings = load_settings({})
    servers = {"bootstrap.servers": ",".join(settings.kafka)}
    onward = {settings.clicks_topic[0]: settings.events, settings.events: settings.recommendations_topic}
    producer = Producer({**servers, "enable.idempotence": True, "linger.ms": 0, "socket.nagle.disable": True})
    consumer = Consumer({**servers, "group.id": settings.name, "enable.auto.commit": False})
    partitions = range(settings.partitions)
    consumer.assign([TopicPartition(topic, p, OFFSET_BEGINNING) for topic in onward for p in partitions])
    while True:
        if record := consumer.poll(1):
            producer.produce(onward[record.topic() or ""], record.value(), record.key())
            producer.poll(0)


main()
