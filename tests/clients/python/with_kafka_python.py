"""kafka-python. Arguments: BROKER [isolation.level=LEVEL]"""

from collections.abc import Iterable, Iterator

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer
from kafka.admin import ConfigResource

from serving import (
    BROKER,
    INTERVAL_MS,
    ISOLATION_LEVEL,
    compression_type,
    input_has_ended,
    read_records,
    record_line,
    serve,
    transactions,
)

admin = KafkaAdminClient(bootstrap_servers=BROKER)


def produce(topic: str, codec: str, path: str) -> None:
    producer = KafkaProducer(bootstrap_servers=BROKER, compression_type=compression_type(codec))
    send(producer, topic, path)
    producer.close()


def transact(topic: str, *paths: str) -> None:
    producer = KafkaProducer(bootstrap_servers=BROKER, transactional_id=topic)
    producer.init_transactions()
    for path, commit in transactions(paths):
        producer.begin_transaction()
        send(producer, topic, path)
        (producer.commit_transaction if commit else producer.abort_transaction)()
    producer.close()


def send(producer: KafkaProducer, topic: str, path: str) -> None:
    for sent in [producer.send(topic, value, key) for key, value in read_records(path)]:
        sent.get()


def consume(group: str, *topics: str) -> Iterator[str]:
    consumer = KafkaConsumer(
        *topics,
        bootstrap_servers=BROKER,
        group_id=group,
        isolation_level=ISOLATION_LEVEL,
        auto_offset_reset="earliest",
        auto_commit_interval_ms=INTERVAL_MS,
        heartbeat_interval_ms=INTERVAL_MS,
        fetch_max_wait_ms=INTERVAL_MS,
    )
    while not input_has_ended():
        # If a poll times out in a rejoin that new metadata caused, the library never resumes that join.
        for records in consumer.poll(INTERVAL_MS if consumer.assignment() else 60_000).values():
            yield from (record_line(r.topic, r.partition, r.offset, r.key, r.value) for r in records)
    consumer.close()


def create(topic: str, count: str, replicas: str, name: str, value: str) -> None:
    spec = {"num_partitions": int(count), "replication_factor": int(replicas), "configs": {name: value}}
    admin.create_topics({topic: spec})


def grow(topic: str, count: str) -> None:
    admin.create_partitions({topic: int(count)})


def set_(topic: str, name: str, value: str) -> None:
    admin.alter_configs([ConfigResource("topic", topic, {name: value})])


def delete(topic: str) -> None:
    admin.delete_topics([topic])


def get(topic: str, name: str) -> Iterator[str]:
    yield admin.describe_configs([ConfigResource("topic", topic)])["topic"][topic][name]["value"]


def partitions(topic: str) -> Iterator[int]:
    yield len(admin.describe_topics([topic])[0]["partitions"])


def topics() -> Iterable[str]:
    return list(admin.list_topics())


def groups() -> Iterable[str]:
    return [group["group_id"] for group in admin.list_groups()]


serve(produce, transact, consume, create, grow, set_, delete, get, partitions, topics, groups)
