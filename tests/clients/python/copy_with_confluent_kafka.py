"""A consume-transform-produce loop on confluent-kafka. Arguments: BROKERS INPUT OUTPUT DIRECTORY"""

import os
import sys
import threading
from collections.abc import Callable

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, KafkaException, Message, Producer, TopicPartition

BROKERS, INPUT, OUTPUT = sys.argv[1:4]
COMMON: dict[str, str | int] = {"bootstrap.servers": BROKERS, "reconnect.backoff.max.ms": 500}

# If the group's coordinator leaves the metadata while the producer has no offsets to send, librdkafka keeps it in
# its cache, and send_offsets_to_transaction hangs whatever its time-out:
# https://github.com/confluentinc/librdkafka/issues/5511
SEND_OFFSETS_SECONDS = 10


def restart(reason: str) -> None:
    print("restarting:", reason, file=sys.stderr, flush=True)
    os.execv(sys.executable, sys.orig_argv)


def retry[T](call: Callable[[], T]) -> T:
    while True:
        try:
            return call()
        except KafkaException as failure:
            if not failure.args[0].retriable():
                raise


def copy(consumer: Consumer, producer: Producer, messages: list[Message]) -> None:
    producer.begin_transaction()
    for message in messages:
        if message.error():
            raise KafkaException(message.error())
        producer.produce(OUTPUT, message.value(), message.key())
    positions, group = consumer.position(consumer.assignment()), consumer.consumer_group_metadata()
    watchdog = threading.Timer(SEND_OFFSETS_SECONDS, restart, ["sending offsets hangs"])
    watchdog.start()
    try:
        retry(lambda: producer.send_offsets_to_transaction(positions, group))
    finally:
        watchdog.cancel()
    retry(producer.commit_transaction)


def rewind(consumer: Consumer) -> None:
    for p in consumer.committed(consumer.assignment()):
        consumer.seek(TopicPartition(p.topic, p.partition, p.offset if p.offset >= 0 else OFFSET_BEGINNING))


def copy_forever() -> None:
    producer = Producer({**COMMON, "transactional.id": "copy"})
    retry(producer.init_transactions)
    consumer = Consumer(
        {
            **COMMON,
            "group.id": "copy",
            "group.instance.id": "only",  # a successor need not wait for this member's session to end
            "auto.offset.reset": "earliest",
            "enable.auto.commit": False,
            "isolation.level": "read_committed",
            "fetch.wait.max.ms": 100,
        }
    )
    consumer.subscribe([INPUT])
    while True:
        try:
            if messages := consumer.consume(100, 0.02):
                copy(consumer, producer, messages)
        except KafkaException as failure:
            print(failure, file=sys.stderr)
            if not failure.args[0].txn_requires_abort():
                raise
            retry(producer.abort_transaction)
            rewind(consumer)


try:
    copy_forever()
except KafkaException as failure:
    # Under transaction.flush=commit, this client is fenced if a broker has lost writes of its open transaction.
    if failure.args[0].code() != KafkaError._FENCED:
        raise
    restart("fenced")
