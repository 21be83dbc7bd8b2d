"""A consume-transform-produce loop on confluent-kafka. Arguments: BROKERS INPUT OUTPUT DIRECTORY"""

import sys
from collections.abc import Callable
from contextlib import closing

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, KafkaException, Message, Producer, TopicPartition

BROKERS, INPUT, OUTPUT = sys.argv[1:4]
COMMON: dict[str, str | int] = {"bootstrap.servers": BROKERS, "reconnect.backoff.max.ms": 500}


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
    positions = consumer.position(consumer.assignment())
    retry(lambda: producer.send_offsets_to_transaction(positions, consumer.consumer_group_metadata()))
    retry(producer.commit_transaction)


def rewind(consumer: Consumer) -> None:
    for p in consumer.committed(consumer.assignment()):
        consumer.seek(TopicPartition(p.topic, p.partition, p.offset if p.offset >= 0 else OFFSET_BEGINNING))


def copy_until_fenced() -> None:
    producer = Producer({**COMMON, "transactional.id": "copy"})
    retry(producer.init_transactions)
    settings = {
        "group.id": "copy",
        "group.instance.id": "only",  # a successor need not wait for this member's session to end
        "auto.offset.reset": "earliest",
        "enable.auto.commit": False,
        "isolation.level": "read_committed",
        "fetch.wait.max.ms": 100,
    }
    with closing(Consumer({**COMMON, **settings})) as consumer:
        consumer.subscribe([INPUT])
        while True:
            try:
                if messages := consumer.consume(100, 0.02):
                    copy(consumer, producer, messages)
            except KafkaException as failure:
                print(failure, file=sys.stderr)
                error: KafkaError = failure.args[0]
                if error.code() == KafkaError._FENCED:
                    return
                if not error.txn_requires_abort():
                    raise
                retry(producer.abort_transaction)
                rewind(consumer)


# Under transaction.flush=commit, this client is fenced if a broker has lost writes of its open transaction.
while True:
    copy_until_fenced()
