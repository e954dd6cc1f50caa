// Usage: npm run generate [FOLDER]
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";

import { disk } from "./disk.js";
import { fleet } from "./fleet.js";
import { memory } from "./memory.js";
import { saves } from "./saves.js";

const folder = process.argv[2] ?? "../grafana";
mkdirSync(folder, { recursive: true });
for (const dashboard of [fleet, saves, memory, disk]) {
  writeFileSync(join(folder, `${dashboard.uid}.json`), JSON.stringify(dashboard, null, 2) + "\n");
}
