// Uses ioredis as an application would, and prints what it saw.
import { once } from "node:events";
import Redis from "ioredis";

const client = new Redis(Number(process.argv[2]), "127.0.0.1", { db: 3, connectionName: "app" });
const other = client.duplicate();
const results = async (batch) => (await batch.exec()).map(([error, result]) => error ?? result);
const seen = {};

seen.pipelined = await results(client.pipeline().set("n", 1).incr("n").get("n"));
seen.transaction = await results(client.multi().hset("hash", { a: 1, b: 2 }).hgetall("hash"));
await client.set("bytes", Buffer.from("00ff0d0a", "hex"));
seen.binary = (await client.getBuffer("bytes")).toString("hex");
seen.error = await client.lpop("n").catch((error) => error.message.split(" ")[0]);

client.defineCommand("add", { numberOfKeys: 1, lua: "return redis.call('incrby', KEYS[1], 10)" });
seen.script = [await client.add("n")];
await client.script("FLUSH");
seen.script.push(await client.add("n"));

const popped = other.blpop("queue", 0);
await client.rpush("queue", "item");
seen.popped = await popped;

await other.subscribe("news");
[seen.message] = await Promise.all([once(other, "message"), client.publish("news", "hello")]);

await client.mset(Object.fromEntries(Array.from({ length: 500 }, (_, n) => [`key:${n}`, n])));
seen.scanned = new Set((await client.scanStream({ match: "key:*" }).toArray()).flat()).size;

console.log(JSON.stringify(seen));
client.disconnect();
other.disconnect();
