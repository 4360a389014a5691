import { type Loaded, ProjectionRule, type Range, rowShare, TensorRule, type WeightTable } from "@warpfuse/layers";
import { CHANNELS, HEAD_SIZE, TIME_WIDTH, type TransformerConfig } from "./transformerConfig.ts";
import { rootOf } from "./transformerFiles.ts";

function diffusersNames({ embedders }: TransformerConfig) {
  const embedder = (name: string): string[] => [1, 2].map((i) => `${embedders}.${name}_embedder.linear_${i}`);
  return {
    image: "x_embedder",
    text: "context_embedder",
    finalModulation: "norm_out.linear",
    output: "proj_out",
    time: embedder("timestep"),
    guidance: embedder("guidance"),
    pooled: embedder("text"),
    joint: "transformer_blocks",
    single: "single_transformer_blocks",
    isShiftFirst: false,
    ofImage: {
      modulation: "norm1.linear",
      qkv: ["attn.to_q", "attn.to_k", "attn.to_v"],
      output: "attn.to_out.0",
      norms: ["attn.norm_q", "attn.norm_k"],
      mlp: ["ff.net.0.proj", "ff.net.2"],
    },
    ofText: {
      modulation: "norm1_context.linear",
      qkv: ["attn.add_q_proj", "attn.add_k_proj", "attn.add_v_proj"],
      output: "attn.to_add_out",
      norms: ["attn.norm_added_q", "attn.norm_added_k"],
      mlp: ["ff_context.net.0.proj", "ff_context.net.2"],
    },
    ofSingle: {
      modulation: "norm.linear",
      input: ["attn.to_q", "attn.to_k", "attn.to_v", "proj_mlp"],
      output: "proj_out",
      norms: ["attn.norm_q", "attn.norm_k"],
    },
  };
}

type Names = ReturnType<typeof diffusersNames>;

/** Black Forest Labs' and ComfyUI's. */
function singleFileNames(): Names {
  const embedder = (name: string): string[] => [`${name}_in.in_layer`, `${name}_in.out_layer`];
  const stream = (it: string): Names["ofImage"] => ({
    modulation: `${it}_mod.lin`,
    qkv: [`${it}_attn.qkv`],
    output: `${it}_attn.proj`,
    norms: [`${it}_attn.norm.query_norm`, `${it}_attn.norm.key_norm`],
    mlp: [`${it}_mlp.0`, `${it}_mlp.2`],
  });
  return {
    image: "img_in",
    text: "txt_in",
    finalModulation: "final_layer.adaLN_modulation.1",
    output: "final_layer.linear",
    time: embedder("time"),
    guidance: embedder("guidance"),
    pooled: embedder("vector"),
    joint: "double_blocks",
    single: "single_blocks",
    isShiftFirst: true,
    ofImage: stream("img"),
    ofText: stream("txt"),
    ofSingle: {
      modulation: "modulation.lin",
      input: ["linear1"],
      output: "linear2",
      norms: ["norm.query_norm", "norm.key_norm"],
    },
  };
}

/** In the naming that the `stored` tensors show. */
export function transformerTable(config: TransformerConfig, stored: readonly string[]) {
  const { width, textWidth, pooledWidth } = config;
  const root = rootOf(stored);
  const names = stored.includes(`${root}img_in.weight`) ? singleFileNames() : diffusersNames(config);
  const normEnding = stored.some((it) => it.endsWith("_norm.scale")) ? "scale" : "weight";

  /** A layer for each of `outputs`, or one fused layer that has them all. */
  function linear(
    at: string,
    layers: string | readonly string[],
    inputs: number,
    ...outputs: number[]
  ): ProjectionRule {
    const all = [layers].flat();
    const sizes = all.length > 1 ? outputs : [outputs.reduce((sum, it) => sum + it)];
    return new ProjectionRule(root + at, Object.fromEntries(all.map((it, i) => [it, sizes[i]])), inputs, {
      hasBias: true,
    });
  }
  const norms = (at: string, pair: readonly string[]): TensorRule[] =>
    pair.map((it) => new TensorRule(`${root}${at}${it}.${normEnding}`, [HEAD_SIZE]));
  const embedder = ([first, second]: readonly string[], inputs: number): ProjectionRule[] => [
    linear("", first, inputs, width),
    linear("", second, width, width),
  ];
  /** A single block's inputs to attention and to its MLP. Where one fused layer holds both, each takes its rows. */
  function widening(at: string): Record<"qkv" | "up", ProjectionRule> {
    const { input } = names.ofSingle;
    if (input.length > 1)
      return {
        qkv: linear(at, input.slice(0, 3), width, width, width, width),
        up: linear(at, input[3], width, 4 * width),
      };
    const rows = (...stretch: Range): ProjectionRule =>
      new ProjectionRule(root + at, { [input[0]]: 7 * width }, width, {
        hasBias: true,
        shares: { [input[0]]: { dim: 0, stretches: [stretch] } },
      });
    return { qkv: rows(0, 3 * width), up: rows(3 * width, 4 * width) };
  }
  const places = (name: string, length: number): string[] => Array.from({ length }, (_, i) => `${name}.${i}.`);
  const joint = places(names.joint, config.jointBlocks);
  const single = places(names.single, config.singleBlocks);
  const streams = [names.ofText, names.ofImage];

  const blocks = {
    /** The text's stream, then the image's. */
    joint: joint.map((at) =>
      streams.map((it) => ({
        qkv: linear(at, it.qkv, width, width, width, width),
        norms: norms(at, it.norms),
        output: linear(at, it.output, width, width),
        up: linear(at, it.mlp[0], width, 4 * width),
        down: linear(at, it.mlp[1], 4 * width, width),
      })),
    ),
    single: single.map((at) => ({
      ...widening(at),
      norms: norms(at, names.ofSingle.norms),
      output: linear(at, names.ofSingle.output, 5 * width, width),
    })),
  };
  /** Scale, then shift, in whichever order they are stored. */
  const finalModulation = new ProjectionRule(root, { [names.finalModulation]: 2 * width }, width, {
    hasBias: true,
    shares: names.isShiftFirst ? { [names.finalModulation]: rowShare([width, width], [0, width]) } : {},
  });
  const floats = {
    image: linear("", names.image, CHANNELS, width),
    text: linear("", names.text, textWidth, width),
    time: embedder(names.time, TIME_WIDTH),
    guidance: config.embedsGuidance ? embedder(names.guidance, TIME_WIDTH) : undefined,
    pooled: pooledWidth ? embedder(names.pooled, pooledWidth) : undefined,
    /** In the order in which the forward pass uses them. */
    modulations: [
      ...joint.flatMap((at) => streams.map((it) => linear(at, it.modulation, width, 6 * width))),
      ...single.map((at) => linear(at, names.ofSingle.modulation, width, 3 * width)),
      finalModulation,
    ],
    output: linear("", names.output, width, CHANNELS),
  };
  return { blocks, floats };
}

/** The tables in diffusers' naming, and in that of single files. */
export function transformerNamings(config: TransformerConfig): WeightTable[] {
  return [[], ["img_in.weight"]].map((stored) => Object.values(transformerTable(config, stored)));
}

type Table = ReturnType<typeof transformerTable>;
export type TransformerWeights = Loaded<Table["blocks"]> & Loaded<Table["floats"]>;
