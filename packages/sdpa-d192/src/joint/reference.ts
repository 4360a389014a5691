import type { Call, HostTensor } from "@warpfuse/core/kit";
import { reference as sdpaReference } from "../reference.ts";
import { HEAD_SIZE, type Options, type rules } from "./contract.ts";

/** In full precision, whatever `precision` allows. */
export function reference({ inputs, results, options }: Call<typeof rules, Options, HostTensor>): void {
  const [cos, sin, { textTokens = 0, eps }] = [inputs.cos.read(), inputs.sin.read(), options];

  function turned(
    x: HostTensor,
    firstToken: number,
    norm: HostTensor,
    textNorm = norm,
  ): Pick<HostTensor, "shape" | "read"> {
    const [[, rows, heads], values, weights] = [x.shape, x.read(), [textNorm.read(), norm.read()]];
    for (let line = 0; line < values.length / HEAD_SIZE; line++) {
      const [head, token] = [
        values.subarray(line * HEAD_SIZE, (line + 1) * HEAD_SIZE),
        firstToken + (Math.floor(line / heads) % rows),
      ];
      const factor = (head.reduce((sum, it) => sum + it * it, 0) / HEAD_SIZE + eps) ** -0.5;
      const weight = weights[Number(token >= textTokens)];
      for (let i = 0, angle = (token * HEAD_SIZE) / 2; i < HEAD_SIZE; i += 2, angle++) {
        const [even, odd] = [head[i] * factor * weight[i], head[i + 1] * factor * weight[i + 1]];
        head[i] = even * cos[angle] - odd * sin[angle];
        head[i + 1] = odd * cos[angle] + even * sin[angle];
      }
    }
    return { shape: x.shape, read: () => values };
  }

  const [q, k] = [
    turned(inputs.q, options.firstQuery, inputs.qNorm, inputs.textQNorm),
    turned(inputs.k, 0, inputs.kNorm, inputs.textKNorm),
  ];
  sdpaReference({ inputs: { q, k, v: inputs.v }, results, options: { causal: false, window: {} } } as Parameters<
    typeof sdpaReference
  >[0]);
}
