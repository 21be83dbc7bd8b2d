// KafkaJS behind the requests of ../README.md. Arguments: BROKER. It reads only committed records by default.
import console from "node:console";
import { once } from "node:events";
import { readFile } from "node:fs/promises";
import process from "node:process";
import { createInterface } from "node:readline";
import { inspect } from "node:util";
import kafkajs from "kafkajs";
import { codecs } from "./codecs.js";
import { security } from "./security.js";

// Replaces the defaults for heartbeats and fetch waits, which take seconds.
const interval = 100;

const kafka = new kafkajs.Kafka({ brokers: [process.argv[2]], ...security(), logCreator: () => (entry) => console.error(entry.log) });
const requests = createInterface({ input: process.stdin });
const topicType = kafkajs.ConfigResourceTypes.TOPIC;
const createPartitioner = kafkajs.Partitioners.DefaultPartitioner;

/** @type {(path: string) => Promise<kafkajs.Message[]>} */
async function readMessages(path) {
  const lines = (await readFile(path, "utf8")).trimEnd().split("\n");
  return lines.map((line) => line.split(":")).map(([key, value]) => ({ key, value }));
}

/** @type {(args: string[]) => Promise<void>} */
async function produce([topic, codec, path]) {
  const producer = kafka.producer({ createPartitioner });
  await producer.connect();
  try {
    await producer.send({ topic, messages: await readMessages(path), compression: codecs[codec] });
  } finally {
    await producer.disconnect();
  }
}

/** @type {(args: string[]) => Promise<void>} */
async function transact([topic, ...paths]) {
  const producer = kafka.producer({ createPartitioner, transactionalId: topic, idempotent: true, maxInFlightRequests: 1 });
  await producer.connect();
  for (const [i, path] of paths.entries()) {
    const transaction = await producer.transaction();
    await transaction.send({ topic, messages: await readMessages(path) });
    await (i % 2 === 0 ? transaction.commit() : transaction.abort());
  }
  await producer.disconnect();
}

/** @type {(args: string[]) => Promise<void>} */
async function consume([groupId, ...topics]) {
  const endOfInput = once(requests, "close");
  const consumer = kafka.consumer({ groupId, heartbeatInterval: interval, maxWaitTimeInMs: interval });
  const crash = new Promise((_, reject) => consumer.on(consumer.events.CRASH, (event) => reject(event.payload.error)));
  await consumer.subscribe({ topics, fromBeginning: true });
  await consumer.run({
    eachMessage: async ({ topic, partition, message }) =>
      console.log(`${topic} ${partition} ${message.offset} ${message.key?.toString()}:${message.value?.toString()}`),
  });
  await Promise.race([endOfInput, crash]);
  await consumer.disconnect();
}

/** @type {(admin: kafkajs.Admin, verb: string, args: string[]) => Promise<readonly unknown[]>} */
async function administer(admin, verb, [topic, ...args]) {
  switch (verb) {
    case "create": {
      const [count, replicas, name, value] = args;
      const spec = { topic, numPartitions: Number(count), replicationFactor: Number(replicas), configEntries: [{ name, value }] };
      // It turns this one error code into false.
      if (!(await admin.createTopics({ topics: [spec], waitForLeaders: false }))) throw new Error("already exists");
      return [];
    }
    case "grow":
      await admin.createPartitions({ topicPartitions: [{ topic, count: Number(args[0]) }] });
      return [];
    case "set": {
      const [name, value] = args;
      await admin.alterConfigs({ validateOnly: false, resources: [{ type: topicType, name: topic, configEntries: [{ name, value }] }] });
      return [];
    }
    case "delete":
      await admin.deleteTopics({ topics: [topic] });
      return [];
    case "get": {
      const { resources } = await admin.describeConfigs({ includeSynonyms: true, resources: [{ type: topicType, name: topic, configNames: args }] });
      return resources[0].configEntries.map((entry) => entry.configValue);
    }
    case "partitions":
      return (await admin.fetchTopicMetadata({ topics: [topic] })).topics.map((described) => described.partitions.length);
    case "topics":
      return admin.listTopics();
    case "groups":
      return (await admin.listGroups()).groups.map((group) => group.groupId);
    default:
      throw new Error(`unknown request ${verb}`);
  }
}

/** @type {(verb: string, args: string[]) => Promise<void>} */
async function serve(verb, args) {
  if (verb === "produce") return produce(args);
  if (verb === "transact") return transact(args);
  if (verb === "consume") return consume(args);
  const admin = kafka.admin();
  await admin.connect();
  try {
    for (const result of await administer(admin, verb, args)) console.log(String(result));
  } finally {
    await admin.disconnect();
  }
}

for await (const line of requests) {
  const [verb, ...args] = line.split(" ");
  try {
    await serve(verb, args);
    console.log("ok");
  } catch (error) {
    console.log("error", inspect(error).replaceAll("\n", " "));
  }
}
