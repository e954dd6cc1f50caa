// Uses node-redis as an application would, and prints what it saw.
import { createClient, createCluster } from "redis";

const url = `redis://127.0.0.1:${process.argv[2]}`;
const client = await createClient({ url }).connect();
const seen = {};

seen.transaction = await client.multi().set("n", 1).incr("n").hSet("hash", { a: 1 }).exec();
seen.hash = await client.hGetAll("hash");
await client.zAdd("z", { score: 0.1, value: "a" });
seen.rank = await client.zRankWithScore("z", "a");
seen.library = /lib-name=(\S*)/.exec(await client.sendCommand(["CLIENT", "INFO"]))[1];

const other = await client.duplicate().connect();
let hear;
const heard = new Promise((resolve) => (hear = resolve));
await other.subscribe("news", hear);
await client.publish("news", "hello");
seen.message = await heard;

const cached = await createClient({ url, RESP: 3, clientSideCache: { maxEntries: 10 } }).connect();
seen.cached = [await cached.get("n"), await cached.get("n")];
await client.incr("n");
await cached.ping();
seen.cached.push(await cached.get("n"));

await client.configSet("cluster-single-shard", "yes");
const cluster = await createCluster({ rootNodes: [{ url }] }).connect();
seen.cluster = await cluster.get("n");

console.log(JSON.stringify(seen));
for (const each of [client, other, cached, cluster]) each.destroy();
