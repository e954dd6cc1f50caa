// Runs half of a queue's jobs, waits for a line while the server is restarted, runs the rest over
// the same connections, and prints the outcome.
import { once } from "node:events";
import { setTimeout } from "node:timers/promises";
import { FlowProducer, Queue, Worker } from "bullmq";

const connection = { host: "127.0.0.1", port: Number(process.argv[2]), retryStrategy: () => 50 };
const reportError = (error) => console.error(error.message);
const queue = new Queue("squares", { connection }).on("error", reportError);
const flows = new FlowProducer({ connection }).on("error", reportError);

async function completed(count) {
  while ((await queue.getCompletedCount()) < count) await setTimeout(10);
}

async function work(job) {
  if (job.name === "flaky" && job.attemptsMade === 0) throw new Error("the first attempt fails");
  if (job.name === "sum") return Object.values(await job.getChildrenValues()).reduce((a, b) => a + b);
  return job.data.n ** 2;
}

const squares = (from) =>
  queue.addBulk(Array.from({ length: 20 }, (_, i) => ({ name: "square", data: { n: from + i } })));

const jobs = await squares(0);
const worker = new Worker("squares", work, { connection, concurrency: 4 }).on("error", reportError);
await completed(20);

await queue.pause();
jobs.push(...(await squares(20)));
const flaky = await queue.add("flaky", { n: 1 }, { attempts: 2, priority: 5 });
const delayed = await queue.add("square", { n: 50 }, { delay: 200 });
const children = [2, 3].map((n) => ({ name: "square", queueName: "squares", data: { n } }));
const flow = await flows.add({ name: "sum", queueName: "squares", children });
console.log("half done");
await once(process.stdin, "data");

await queue.resume();
await completed(45);
const stored = (job) => queue.getJob(job.id);
console.log(JSON.stringify({
  results: (await Promise.all(jobs.map(stored))).map((job) => job.returnvalue),
  retried: (await stored(flaky)).attemptsMade,
  delayed: (await stored(delayed)).returnvalue,
  flow: (await stored(flow.job)).returnvalue,
  failed: await queue.getFailedCount(),
}));
await Promise.all([worker.close(), flows.close(), queue.close()]);
