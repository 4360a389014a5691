import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { saveTensors, WarpfuseError } from "@warpfuse/core";
import { cpu, expectFailure, temporaryFolder } from "@warpfuse/testing";
import fc from "fast-check";
import { expect, test } from "vitest";
import { someMutations, unclearFailures } from "../../core/test/mutations.ts";
import { loadPipeline } from "../dist/index.js";
import { loraTargets } from "../dist/lora/loraTargets.js";
import { readLoras } from "../dist/lora/readLora.js";
import { fluxTransformer } from "../dist/models/transformer.js";
import { openResults } from "./loras.ts";

const SIZES = { width: 128, textWidth: 32, jointBlocks: 1, singleBlocks: 1, embedders: "time_text_embed" };
const TARGETS = loraTargets(fluxTransformer(SIZES, []));
const read = (path) => readLoras([{ path }], () => TARGETS);

const Q = "transformer.transformer_blocks.0.attn.to_q";
const zeros = (...shape) => cpu.zeros(shape, "float16");
const pair = (layer = Q) => ({ [`${layer}.lora_A.weight`]: zeros(2, 128), [`${layer}.lora_B.weight`]: zeros(128, 2) });

async function saved(tensors, config, path = join(temporaryFolder(), "lora.safetensors")) {
  await saveTensors(path, tensors, { metadata: config ? { lora_adapter_metadata: config } : {} });
  return path;
}

test.each([
  [() => pair("transformer.transformer_blocks.7.attn.to_q"), 'blocks.7.attn.to_q.lora_A.weight" matches no layer'],
  [() => pair("lora_te1_text_model_encoder_layers_0_mlp_fc1"), "LoRAs of text encoders are not supported"],
  [() => ({ "proj_out.weight": zeros(64, 128) }), '"proj_out.weight" matches no layer'],
  [() => ({ "lora_unet_img_in.lokr_w1": zeros(2, 2) }), '"lora_unet_img_in.lokr_w1" is of LoKr'],
  [() => ({ "lora_unet_img_in.hada_w1_a": zeros(2, 2) }), "is of LoHa"],
  [() => ({ [`${Q}.lora_magnitude_vector.weight`]: zeros(128) }), "is of DoRA"],
  [() => ({ "lora_unet_img_in.alpha": zeros() }), '"lora_unet_img_in.alpha" lacks its down'],
  [() => ({ "x_embedder.lora_A.weight": zeros(2, 64) }), "lacks its up"],
  [() => ({ [`${Q}.lora_A.other.weight`]: zeros(2, 128) }), "are the same part of one layer's update"],
  [() => ({ [`${Q}.alpha`]: zeros().fill(NaN) }), "is NaN, which cannot be an alpha"],
  [() => ({ [`${Q}.diff_b`]: cpu.zeros([128], "int8") }), "is int8; expected floats"],
  [() => pair("transformer_blocks.0.attn.norm_q"), "names a norm"],
  [() => pair("x_embedder"), "has the shape [2, 128], but needs [2, 64]", "ERR_SHAPE"],
])("a key that cannot be applied is an error that names it, %#", async (more, message, code = "ERR_FORMAT") => {
  await expectFailure(read(await saved({ ...pair(), ...more() })), code, message);
});

test.each([
  [{ use_dora: true }, "use_dora"],
  [{ peft_type: "LOKR" }, "peft_type"],
  [{ init_lora_weights: "pissa" }, "init_lora_weights"],
  [{ lora_alpha: 1, alpha_pattern: { "(a+)+b": 1 } }, "expected a layer's name"],
  [{ r: 2, alpha: 4 }, "lora_alpha is missing"],
  [{ "text_encoder.lora_alpha": 4 }, "lora_alpha is missing"],
])("PEFT's config with %j is refused", async (config, message) => {
  await expectFailure(read(await saved(pair(), JSON.stringify(config))), "ERR_FORMAT", message);
});

test("an alpha_pattern is refused beside kohya's names, which it cannot match", async () => {
  const config = JSON.stringify({ lora_alpha: 1, alpha_pattern: { to_q: 2 } });
  const path = await saved(pair("lora_transformer_transformer_blocks_0_attn_to_q"), config);
  await expectFailure(read(path), "ERR_FORMAT", "has kohya's naming");
});

test.each(["", "transformer.", "unet."])("the alpha is read under the root %j, as the tensors are", async (root) => {
  const config = JSON.stringify({ [`${root}lora_alpha`]: 3, "text_encoder.lora_alpha": 5 });
  const [{ changes }] = await read(await saved(pair(Q.replace("transformer.", root)), config));
  expect(changes[0].scale).toBe(1.5);
});

test("a choice that is none is refused before the weights load", async () => {
  const { folder, request } = await openResults("flux-prompt");
  const path = await saved(pair());
  for (const [loras, code, message] of [
    [path, "ERR_ARGUMENT", "loras must be a list"],
    [[path], "ERR_ARGUMENT", "loras[0] must be an object"],
    [Array(17).fill({ path }), "ERR_ARGUMENT", "at most 16"],
    [[{ path, scale: 1 }], "ERR_ARGUMENT", '"scale" is unknown'],
    [[{ path, strength: "1" }], "ERR_ARGUMENT", "loras[0].strength must be a number"],
    [[{ path: join(folder, "absent.safetensors"), strength: 0 }], "ERR_FILE", "absent.safetensors: no such file"],
    [[{ path: folder }], "ERR_FILE", "it is a folder"],
    [[{ path: await saved({}) }], "ERR_FORMAT", "holds no tensors"],
  ]) {
    const options = { device: cpu, firstRequest: { ...request, loras }, onProgress: () => expect.fail("loaded") };
    await expectFailure(loadPipeline(folder, options), code, message);
  }
});

/** What is read must use every tensor, with a finite scale. */
async function expectWhole(path, tensors) {
  const [{ changes }] = await read(path);
  const used = changes.flatMap((it) => Object.values(it.entries));
  if (tensors) expect(used.length).toBe(Object.keys(tensors).filter((it) => !it.endsWith(".alpha")).length);
  expect(changes.every((it) => Number.isFinite(it.scale))).toBe(true);
}

test("a damaged header or config is refused, or gives finite scales", async () => {
  const path = await saved({ ...pair(), [`${Q}.alpha`]: zeros().fill(1) });
  const file = readFileSync(path);
  const end = 8 + file.readUInt32LE(0);
  const ofHeader = await unclearFailures(someMutations(JSON.parse(file.toString("utf8", 8, end)), 150), (text) => {
    const length = new BigUint64Array([BigInt(Buffer.byteLength(text))]);
    writeFileSync(path, Buffer.concat([Buffer.from(length.buffer), Buffer.from(text), file.subarray(end)]));
    return expectWhole(path);
  });
  const config = { "transformer.lora_alpha": 4, alpha_pattern: { to_q: 2 }, use_rslora: true, init_lora_weights: true };
  const ofConfig = await unclearFailures(someMutations(config, 100), async (text) =>
    expectWhole(await saved(pair(), text, path)),
  );
  expect([...ofHeader, ...ofConfig]).toEqual([]);
});

test("of keys put together at random, none is skipped", async () => {
  const key = fc
    .tuple(
      fc.constantFrom("", "transformer.", "diffusion_model.", "lora_unet_", "__proto__."),
      fc.constantFrom("double_blocks.0.img_attn.proj", "double_blocks_0_img_attn_proj", "txt_in", "constructor"),
      fc.constantFrom(
        ".lora_A.weight",
        ".lora_up.weight",
        ".lora_B.bias",
        ".alpha",
        ".diff",
        ".diff_b",
        ".lokr_w2",
        "",
      ),
    )
    .map((it) => it.join(""));
  const shape = fc.constantFrom([], [0], [128], [2, 128], [128, 2], [0, 128], [128, 32], [128, 2, 1, 1]);
  const path = join(temporaryFolder(), "lora.safetensors");
  const outcomes = new Set();
  for (const more of fc.sample(fc.array(fc.tuple(key, shape), { maxLength: 2 }), { seed: 1, numRuns: 150 })) {
    const tensors = pair("double_blocks.0.img_attn.proj");
    for (const [name, it] of more) tensors[name] = zeros(...it);
    const outcome = await expectWhole(await saved(tensors, undefined, path), tensors).catch((error) =>
      error instanceof WarpfuseError ? error.code : Promise.reject(error),
    );
    outcomes.add(outcome ?? "read");
  }
  expect([...outcomes].sort()).toEqual(["ERR_FORMAT", "ERR_SHAPE", "read"]);
});
