// Turns the librdkafka settings in the file CLIENT_SECURITY into those of KafkaJS.
import { readFileSync } from "node:fs";
import process from "node:process";

/** @type {(settings: Record<string, string>) => import("kafkajs").SASLOptions | undefined} */
function login(settings) {
  const user = { username: settings["sasl.username"], password: settings["sasl.password"] };
  switch (settings["sasl.mechanism"]) {
    case "SCRAM-SHA-256":
      return { mechanism: "scram-sha-256", ...user };
    case "SCRAM-SHA-512":
      return { mechanism: "scram-sha-512", ...user };
    case "PLAIN":
      return { mechanism: "plain", ...user };
    case "OAUTHBEARER":
      return {
        mechanism: "oauthbearer",
        oauthBearerProvider: async () => {
          const response = await globalThis.fetch(settings["sasl.oauthbearer.token.endpoint.url"], { method: "POST" });
          return { value: JSON.parse(await response.text()).access_token };
        },
      };
  }
}

/** @type {() => Partial<import("kafkajs").KafkaConfig>} */
export function security() {
  const path = process.env.CLIENT_SECURITY;
  if (!path) return {};
  const lines = readFileSync(path, "utf8").trimEnd().split("\n");
  const settings = Object.fromEntries(lines.map((line) => line.split("=")));
  const [ca, cert, key] = ["ca", "certificate", "key"].map((name) => settings[`ssl.${name}.location`]).map((file) => file && readFileSync(file));
  // By default it logs in again ten seconds early, which is longer than the tests' sessions.
  return { ssl: { ca, cert, key }, sasl: login(settings), reauthenticationThreshold: 500 };
}
