"""Sends a record of each format through its serializers, to the topic of that name. Arguments: BROKERS REGISTRY

Each schema refers to another. Readers have a client of their own, so that they must fetch schemas from the registry.
"""

import json
import sys
from collections.abc import Callable
from typing import Any

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, Message, Producer, TopicPartition
from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONDeserializer, JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer, ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pb2, descriptor_pool, json_format, message_factory, text_format, timestamp_pb2

BROKERS, REGISTRY = sys.argv[1:3]
PERSON = {"name": "Zoë", "address": {"city": "Oslo"}}

ADDRESS_PROTO = """
    name: "shop/address.proto" package: "shop" syntax: "proto3"
    message_type { name: "Address" field { name: "city" number: 1 type: TYPE_STRING label: LABEL_OPTIONAL } }
"""
# Person is not the file's first message, so that its records need an index.
PERSON_PROTO = """
    name: "shop/person.proto" package: "shop" syntax: "proto3"
    dependency: ["shop/address.proto", "google/protobuf/timestamp.proto"]
    message_type { name: "Pet" field { name: "legs" number: 1 type: TYPE_INT32 label: LABEL_OPTIONAL } }
    message_type {
        name: "Person"
        field { name: "name" number: 1 type: TYPE_STRING label: LABEL_OPTIONAL }
        field { name: "address" number: 2 type: TYPE_MESSAGE type_name: ".shop.Address" label: LABEL_OPTIONAL }
        field { name: "at" number: 3 type: TYPE_MESSAGE type_name: ".google.protobuf.Timestamp" label: LABEL_OPTIONAL }
    }
"""

type Codec = Callable[[Any, SerializationContext], Any]


def registry() -> SchemaRegistryClient:
    return SchemaRegistryClient({"url": REGISTRY})


def referring(kind: str, person: object, name: str, address: object) -> Schema:
    subject = f"address-{kind}"
    registry().register_schema(subject, Schema(json.dumps(address), kind))
    return Schema(json.dumps(person), kind, [SchemaReference(name, subject, 1)])


def avro() -> tuple[Codec, Codec]:
    address = {"type": "record", "name": "shop.Address", "fields": [{"name": "city", "type": "string"}]}
    fields = [{"name": "name", "type": "string"}, {"name": "address", "type": "shop.Address"}]
    person = {"type": "record", "name": "shop.Person", "fields": fields}
    return AvroSerializer(registry(), referring("AVRO", person, "shop.Address", address)), AvroDeserializer(registry())


def json_schema() -> tuple[Codec, Codec]:
    address = {"type": "object", "properties": {"city": {"type": "string"}}}
    properties = {"name": {"type": "string"}, "address": {"$ref": "address.json"}}
    schema = referring("JSON", {"title": "Person", "type": "object", "properties": properties}, "address.json", address)
    return JSONSerializer(schema, registry()), JSONDeserializer(None, schema_registry_client=registry())


def protobuf() -> tuple[Codec, Codec]:
    pool = descriptor_pool.DescriptorPool()
    pool.AddSerializedFile(timestamp_pb2.DESCRIPTOR.serialized_pb)
    for text in ADDRESS_PROTO, PERSON_PROTO:
        pool.Add(text_format.Parse(text, descriptor_pb2.FileDescriptorProto()))
    person = message_factory.GetMessageClass(pool.FindMessageTypeByName("shop.Person"))
    write, read = ProtobufSerializer(person, registry()), ProtobufDeserializer(person, None, registry())
    return (
        lambda value, context: write(person(**value), context),
        lambda data, context: json_format.MessageToDict(read(data, context)),
    )


def produce(topic: str, data: bytes) -> str:
    outcomes: list[str] = []

    def note(error: KafkaError | None, _: Message) -> None:
        outcomes.append(error.name() if error else "stored")

    producer = Producer({"bootstrap.servers": BROKERS})
    producer.produce(topic, data, on_delivery=note)
    producer.flush()
    return outcomes[0]


def first_value(topic: str) -> bytes | None:
    consumer = Consumer({"bootstrap.servers": BROKERS, "group.id": topic, "enable.auto.commit": False})
    consumer.assign([TopicPartition(topic, 0, OFFSET_BEGINNING)])
    value = consumer.consume()[0].value()
    consumer.close()
    return value


for topic, codecs in {"avro": avro, "protobuf": protobuf, "json": json_schema}.items():
    serialize, deserialize = codecs()
    context = SerializationContext(topic, MessageField.VALUE)
    data = serialize(PERSON, context)
    print(f"{topic}: a cut record is {produce(topic, data[:-1])}")
    if (outcome := produce(topic, data)) != "stored":
        sys.exit(f"{topic}: {outcome}")
    person = deserialize(first_value(topic), context)
    print(f"{topic}: {person['name']} lives in {person['address']['city']}")
