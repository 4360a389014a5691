import { Counter, exponentialBuckets, Gauge, Histogram, Registry } from "prom-client";

/** What /metrics shows. Each service adds its own. */
export class Metrics {
  readonly registry = new Registry();
  readonly responses = this.counter("responses_total", "HTTP responses", ["route", "status"]);

  counter(name: string, help: string, labelNames: readonly string[] = []): Counter {
    return new Counter({ ...this.#named(name, help), labelNames });
  }

  /** A gauge that is read when it is asked for. */
  watch(name: string, help: string, read: () => number): void {
    const gauge: Gauge = new Gauge({ ...this.#named(name, help), collect: () => gauge.set(read()) });
  }

  watchQueue(read: () => { readonly running: number; readonly waiting: number }): void {
    this.watch("requests_running", "Replies that hold memory on the device", () => read().running);
    this.watch("requests_waiting", "Replies that wait for their turn", () => read().waiting);
  }

  seconds(name: string, help: string, least: number): Histogram {
    const buckets = exponentialBuckets(least, Math.SQRT2, 26).map((it) => Number(it.toPrecision(2)));
    return new Histogram({ ...this.#named(`${name}_seconds`, help), buckets });
  }

  #named(name: string, help: string): { name: string; help: string; registers: Registry[] } {
    return { name: `warpfuse_${name}`, help, registers: [this.registry] };
  }
}
