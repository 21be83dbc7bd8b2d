"""aiokafka. Arguments: BROKER [isolation.level=LEVEL]"""

import asyncio
import functools
from collections.abc import AsyncIterator, Callable, Coroutine, Iterable
from contextlib import asynccontextmanager

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer
from aiokafka.admin import AIOKafkaAdminClient, NewPartitions, NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.errors import for_code

from serving import (
    BROKER,
    INTERVAL_MS,
    ISOLATION_LEVEL,
    Handler,
    compression_type,
    input_has_ended,
    read_records,
    record_line,
    serve,
    transactions,
)

type AsyncHandler = Callable[..., Coroutine[object, object, Iterable[object] | None]]


@asynccontextmanager
async def connect() -> AsyncIterator[AIOKafkaAdminClient]:
    admin = AIOKafkaAdminClient(bootstrap_servers=BROKER)
    await admin.start()
    try:
        yield admin
    finally:
        await admin.close()


def check(code: int) -> None:
    if code:
        raise for_code(code)


async def produce(topic: str, codec: str, path: str) -> None:
    async with AIOKafkaProducer(
        bootstrap_servers=BROKER, compression_type=compression_type(codec), enable_idempotence=True
    ) as producer:
        await send(producer, topic, path)


async def transact(topic: str, *paths: str) -> None:
    async with AIOKafkaProducer(bootstrap_servers=BROKER, transactional_id=topic) as producer:
        for path, commit in transactions(paths):
            await producer.begin_transaction()
            await send(producer, topic, path)
            await (producer.commit_transaction if commit else producer.abort_transaction)()


async def send(producer: AIOKafkaProducer, topic: str, path: str) -> None:
    await asyncio.gather(*[await producer.send(topic, value, key) for key, value in read_records(path)])


async def consume(group: str, *topics: str) -> None:
    async with AIOKafkaConsumer(
        *topics,
        bootstrap_servers=BROKER,
        group_id=group,
        isolation_level=ISOLATION_LEVEL,
        auto_offset_reset="earliest",
        auto_commit_interval_ms=INTERVAL_MS,
        heartbeat_interval_ms=INTERVAL_MS,
        fetch_max_wait_ms=INTERVAL_MS,
    ) as consumer:
        while not input_has_ended():
            for records in (await consumer.getmany(timeout_ms=INTERVAL_MS)).values():
                for r in records:
                    print(record_line(r.topic, r.partition, r.offset, r.key, r.value))


async def create(topic: str, count: str, replicas: str, name: str, value: str) -> None:
    async with connect() as admin:
        response = await admin.create_topics([NewTopic(topic, int(count), int(replicas), topic_configs={name: value})])
        check(response.to_object()["topic_errors"][0]["error_code"])


async def grow(topic: str, count: str) -> None:
    async with connect() as admin:
        await admin.create_partitions({topic: NewPartitions(int(count))})


async def set_(topic: str, name: str, value: str) -> None:
    async with connect() as admin:
        (response,) = await admin.alter_configs([ConfigResource(ConfigResourceType.TOPIC, topic, {name: value})])
        check(response.to_object()["resources"][0]["error_code"])


async def delete(topic: str) -> None:
    async with connect() as admin:
        response = await admin.delete_topics([topic])
        check(response.to_object()["topic_error_codes"][0]["error_code"])


async def get(topic: str, name: str) -> Iterable[str]:
    async with connect() as admin:
        (response,) = await admin.describe_configs([ConfigResource(ConfigResourceType.TOPIC, topic, {name: None})])
        return [entry["config_value"] for entry in response.to_object()["resources"][0]["config_entries"]]


async def partitions(topic: str) -> Iterable[int]:
    async with connect() as admin:
        return [len(described["partitions"]) for described in await admin.describe_topics([topic])]


async def topics() -> Iterable[str]:
    async with connect() as admin:
        return list(await admin.list_topics())


async def groups() -> Iterable[str]:
    async with connect() as admin:
        return [group for group, *_ in await admin.list_consumer_groups()]


def blocking(handler: AsyncHandler) -> Handler:
    return functools.wraps(handler)(lambda *args: asyncio.run(handler(*args)))


handlers: list[AsyncHandler] = [produce, transact, consume, create, grow, set_, delete, get, partitions, topics, groups]
serve(*map(blocking, handlers))
