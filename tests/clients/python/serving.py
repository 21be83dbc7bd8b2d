"""The request loop of ../README.md, for every Python library."""

import itertools
import select
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

BROKER = sys.argv[1]
SETTINGS = dict(setting.split("=", 1) for setting in sys.argv[2:])
ISOLATION_LEVEL = SETTINGS.get("isolation.level", "read_uncommitted")

# Replaces the defaults for heartbeats, commits and fetch waits, which take seconds.
INTERVAL_MS = 100

type Handler = Callable[..., Iterable[object] | None]


def serve(*handlers: Handler) -> None:
    """Answer each request with the handler of its name, which returns the result lines."""
    by_name = {handler.__name__: handler for handler in handlers}
    for line in sys.stdin:
        verb, *args = line.split()
        try:
            for result in by_name["set_" if verb == "set" else verb](*args) or ():
                print(result)
        except Exception as error:
            traceback.print_exc()
            print("error", type(error).__name__, *str(error).split())
        else:
            print("ok")


def read_records(path: str) -> Iterator[tuple[bytes, bytes]]:
    for line in Path(path).read_bytes().splitlines():
        key, _, value = line.partition(b":")
        yield key, value


def transactions(paths: Iterable[str]) -> Iterator[tuple[str, bool]]:
    """Pair each file with whether to commit it."""
    return zip(paths, itertools.cycle([True, False]))


def record_line(topic: object, partition: object, offset: object, key: bytes | None, value: bytes | None) -> str:
    return f"{topic} {partition} {offset} {(key or b'').decode()}:{(value or b'').decode()}"


def input_has_ended() -> bool:
    readable, _, _ = select.select([sys.stdin], [], [], 0)
    return bool(readable)


def compression_type(codec: str) -> str | None:
    """Spell a codec as kafka-python and aiokafka do. Their default is None."""
    return None if codec in {"default", "none"} else codec
