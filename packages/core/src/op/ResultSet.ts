/** Several results: an object of named tensors that disposes them all. */
export type Results<T> = T & Disposable & { dispose(): void };

export class ResultSet {
  dispose(): void {
    for (const tensor of Object.values(this)) tensor.dispose();
  }

  [Symbol.dispose](): void {
    this.dispose();
  }
}
