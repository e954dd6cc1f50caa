// Pieces of queries.

export const HOST = 'instance=~"$instance"';
export const SERVER = `${HOST}, target=~"$target"`;

/** Grafana escapes a variable for a pattern only if it can hold many values, and `[::1]` needs that. */
export function matchExactly<T>(dashboard: T): T {
  return JSON.parse(JSON.stringify(dashboard), (_, value) =>
    typeof value === "string" ? value.replaceAll('=~"$', '="$') : value,
  );
}

/** A metric of the chosen servers. */
export function of(metric: string, ...matchers: string[]): string {
  return `${metric}{${[SERVER, ...matchers].join(", ")}}`;
}

export function rate(metric: string, ...matchers: string[]): string {
  return `rate(${of(metric, ...matchers)}[$__rate_interval])`;
}

/** Events in each step of a graph. A rate window is wider than a step, so the rate is scaled. */
export function perStep(metric: string, ...matchers: string[]): string {
  return `${rate(metric, ...matchers)} * $__interval_ms / 1000`;
}

/** Leaves a gap, and not infinity or NaN, where the divisor is zero. */
export function ratio(dividend: string, divisor: string): string {
  return `${dividend} / ((${divisor}) > 0)`;
}

export function mean(histogram: string): string {
  return ratio(rate(`${histogram}_sum`), rate(`${histogram}_count`));
}

/** The comparison drops the NaN of a window without events. */
export function quantile(share: number, histogram: string): string {
  return `histogram_quantile(${share}, ${rate(`${histogram}_bucket`)}) >= 0`;
}

export const hitRatio = ratio(
  rate("redis_keyspace_hits_total"),
  `${rate("redis_keyspace_hits_total")} + ${rate("redis_keyspace_misses_total")}`,
);
