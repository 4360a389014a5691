import { spawn } from "node:child_process";
import { createInterface } from "node:readline";

/** tools/peers/serve.py, which times the other side of each comparison in a process of its own. */
export class Peers implements Disposable {
  readonly #python = spawn("python3", ["tools/peers/serve.py"], { stdio: ["pipe", "pipe", "inherit"] });
  readonly #replies = createInterface({ input: this.#python.stdout })[Symbol.asyncIterator]();

  async ask<Reply>(request: string, args: object = {}): Promise<Reply> {
    this.#python.stdin.write(`${JSON.stringify({ request, ...args })}\n`);
    const { done, value } = await this.#replies.next();
    if (done) throw new Error(`The peers' process ended during ${request}.`);
    return JSON.parse(value);
  }

  [Symbol.dispose](): void {
    this.#python.kill();
  }
}
