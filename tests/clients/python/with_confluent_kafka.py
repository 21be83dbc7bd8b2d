"""confluent-kafka, which wraps librdkafka. Arguments: BROKER [CONSUMER-SETTING=VALUE]..."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer
from confluent_kafka.admin import (
    AdminClient,
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    NewPartitions,
    NewTopic,
)

from serving import BROKER, INTERVAL_MS, SETTINGS, input_has_ended, read_records, record_line, serve, transactions

SECURITY = Path(os.environ.get("CLIENT_SECURITY", os.devnull)).read_text().splitlines()
CONNECTION = {"bootstrap.servers": BROKER, **dict(setting.split("=", 1) for setting in SECURITY)}

admin = AdminClient({**CONNECTION})


def produce(topic: str, codec: str, path: str) -> None:
    settings = {} if codec == "default" else {"compression.type": codec}
    send(Producer({**CONNECTION, "enable.idempotence": True, **settings}), topic, path)


def transact(topic: str, *paths: str) -> None:
    producer = Producer({**CONNECTION, "transactional.id": topic})
    producer.init_transactions()
    for path, commit in transactions(paths):
        producer.begin_transaction()
        send(producer, topic, path)
        (producer.commit_transaction if commit else producer.abort_transaction)()


def send(producer: Producer, topic: str, path: str) -> None:
    outcomes: list[KafkaError | None] = []
    for key, value in read_records(path):
        producer.produce(topic, value, key, on_delivery=lambda error, _: outcomes.append(error))
    producer.flush()
    if error := next(filter(None, outcomes), None):
        raise KafkaException(error)


def consume(group: str, *topics: str) -> Iterator[str]:
    consumer = Consumer(
        {
            **CONNECTION,
            "group.id": group,
            "auto.offset.reset": "earliest",
            "auto.commit.interval.ms": INTERVAL_MS,
            "fetch.wait.max.ms": INTERVAL_MS,
            "check.crcs": True,
            **SETTINGS,
        }
    )
    consumer.subscribe(list(topics))
    while not input_has_ended():
        for m in consumer.consume(500, INTERVAL_MS / 1000):
            if m.error():
                raise KafkaException(m.error())
            yield record_line(m.topic(), m.partition(), m.offset(), m.key(), m.value())
    consumer.close()


def create(topic: str, count: str, replicas: str, name: str, value: str) -> None:
    admin.create_topics([NewTopic(topic, int(count), int(replicas), config={name: value})])[topic].result()


def grow(topic: str, count: str) -> None:
    admin.create_partitions([NewPartitions(topic, int(count))])[topic].result()


def set_(topic: str, name: str, value: str) -> None:
    change = ConfigEntry(name, value, incremental_operation=AlterConfigOpType.SET)
    resource = ConfigResource("topic", topic, incremental_configs=[change])
    admin.incremental_alter_configs([resource])[resource].result()


def delete(topic: str) -> None:
    admin.delete_topics([topic])[topic].result()


def get(topic: str, name: str) -> Iterator[str]:
    resource = ConfigResource("topic", topic)
    yield admin.describe_configs([resource])[resource].result()[name].value


def partitions(topic: str) -> Iterator[int]:
    yield len(admin.list_topics(topic).topics[topic].partitions)


def topics() -> Iterable[str]:
    return list(admin.list_topics().topics)


def groups() -> Iterable[str]:
    return [group.group_id for group in admin.list_consumer_groups().result().valid]


serve(produce, transact, consume, create, grow, set_, delete, get, partitions, topics, groups)
