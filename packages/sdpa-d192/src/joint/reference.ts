import type { Call, HostTensor } from "@warpfuse/core/kit";
import { simdAttention } from "#cpu-kit";
import { dot, reference as sdpaReference } from "../reference.ts";
import { HEAD_SIZE, type Options, type rules } from "./contract.ts";

type HostCall = Call<typeof rules, Options, HostTensor>;

/** The queries and keys after their norms and RoPE. */
function turnedInputs({ inputs, options }: HostCall): Pick<HostTensor, "shape" | "read">[] {
  const cos = inputs.cos.read();
  const sin = inputs.sin.read();
  const { textTokens = 0, eps } = options;

  function turned(
    x: HostTensor,
    firstToken: number,
    norm: HostTensor,
    textNorm = norm,
  ): Pick<HostTensor, "shape" | "read"> {
    const [, rows, heads] = x.shape;
    const values = x.read();
    const weights = [textNorm.read(), norm.read()];
    for (let line = 0; line < values.length / HEAD_SIZE; line++) {
      const head = values.subarray(line * HEAD_SIZE, (line + 1) * HEAD_SIZE);
      const token = firstToken + (Math.floor(line / heads) % rows);
      const factor = (dot(head, 0, head, 0, HEAD_SIZE) / HEAD_SIZE + eps) ** -0.5;
      const weight = weights[Number(token >= textTokens)];
      for (let i = 0, angle = (token * HEAD_SIZE) / 2; i < HEAD_SIZE; i += 2, angle++) {
        const even = head[i] * factor * weight[i];
        const odd = head[i + 1] * factor * weight[i + 1];
        head[i] = even * cos[angle] - odd * sin[angle];
        head[i + 1] = odd * cos[angle] + even * sin[angle];
      }
    }
    return { shape: x.shape, read: () => values };
  }

  return [
    turned(inputs.q, options.firstQuery, inputs.qNorm, inputs.textQNorm),
    turned(inputs.k, 0, inputs.kNorm, inputs.textKNorm),
  ];
}

/** In FP32, whatever `precision` allows. */
export function vectorised(call: HostCall): void {
  const [q, k, v] = [...turnedInputs(call), call.inputs.v].map((it) => it.read());
  const [batch, , heads] = call.inputs.q.shape;
  const [, , keyHeads] = call.inputs.k.shape;
  const sizes = { heads, keyHeads, size: HEAD_SIZE, scale: HEAD_SIZE ** -0.5 };
  for (let n = 0; n < batch; n++) {
    const own = (x: Float64Array): Float64Array => x.subarray((n * x.length) / batch, ((n + 1) * x.length) / batch);
    call.results.out.select(0, n).write(simdAttention({ q: own(q), k: own(k), v: own(v), ...sizes }));
  }
}

/** In full precision, whatever `precision` allows. */
export function reference(call: HostCall): void {
  const { inputs, results } = call;
  const [q, k] = turnedInputs(call);
  sdpaReference({ inputs: { q, k, v: inputs.v }, results, options: { causal: false, window: {} } } as Parameters<
    typeof sdpaReference
  >[0]);
}
