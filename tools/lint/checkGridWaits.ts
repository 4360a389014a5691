// Core launches every kernel as a programmatic dependent, so a kernel that skips `griddepcontrol.wait` races with the
// one before it. This reads the Hopper machine code, because the compiler may move a load that the source has after the
// wait.
import { execFileSync } from "node:child_process";
import { existsSync } from "node:fs";
import { packageNames } from "../shell.ts";

interface Instruction {
  readonly address: number;
  readonly isConditional: boolean;
  readonly opcode: string;
  readonly operands: string;
}

const INSTRUCTION = /^\s+\/\*([0-9a-f]+)\*\/\s+(@\S+ )?([\w.]+)([^;]*);/gm;

/** Loads, stores and atomics, by thread or by TMA. Prefetches into L2 are absent: L2 is coherent. */
const TOUCHES_MEMORY = /^(LDG|STG|LDGSTS|LD|ST|ATOMG?|REDG?|UTMALDG|UTMASTG|UTMAREDG|UBLKCP|UBLKRED)(\.|$)/;

/** What `Load::Early` of any_view.cuh compiles to: a guess, which decides no result. */
const GUESS = /^LDG\..*STRONG\.SYS/;

function successorsOf({ address, isConditional, opcode, operands }: Instruction): number[] {
  const next = address + 16;
  const target = Number(operands.trim().split(" ").at(-1));
  if (/^(BRA|CALL)/.test(opcode)) {
    return opcode === "BRA" && !isConditional && !operands.includes(",") ? [target] : [target, next];
  }
  return /^(ACQBULK|EXIT|RET|BPT)/.test(opcode) && !isConditional ? [] : [next];
}

/** The first fault among the instructions that a thread can reach without passing the wait, ACQBULK. */
export function faultOf(sass: string): string | undefined {
  const code = new Map<number, Instruction>();
  for (const [, hex, predicate, opcode, operands] of sass.matchAll(INSTRUCTION)) {
    const address = Number.parseInt(hex, 16);
    code.set(address, { address, isConditional: predicate !== undefined, opcode, operands });
  }
  const reached = new Set([0]);
  for (const address of reached) {
    const instruction = code.get(address) as Instruction;
    const place = `${instruction.opcode} at 0x${address.toString(16)}`;
    if (TOUCHES_MEMORY.test(instruction.opcode) && !GUESS.test(instruction.opcode)) {
      return `${place} can touch global memory before the wait`;
    }
    if (instruction.opcode === "BRX") return `${place} jumps through a table before the wait`;
    for (const next of successorsOf(instruction)) reached.add(next);
  }
  // The next kernel waits for this one alone, and counts on it to have waited in turn.
  return [...reached].some((it) => code.get(it)?.opcode === "ACQBULK") ? undefined : "it never waits";
}

export function checkGridWaits(): void {
  const addons = packageNames().map((name) => `packages/${name}/lib/kernels.node`);
  const kernels = addons.filter(existsSync).flatMap((addon) => {
    const dump = execFileSync("cuobjdump", ["-sass", "-arch", "sm_90a", addon], {
      encoding: "utf8",
      maxBuffer: 2 ** 29,
    });
    return dump.split("Function : ").slice(1);
  });
  if (kernels.length === 0) throw new Error("There is no Hopper code to check; the build needs nvcc.");
  const faults = kernels.flatMap((sass) => {
    const fault = faultOf(sass);
    return fault ? [`${sass.slice(0, sass.indexOf("\n"))}: ${fault}`] : [];
  });
  if (faults.length > 0) throw new Error(`Call ptx::enterGrid() first:\n${faults.join("\n")}`);
  console.log(`All ${kernels.length} kernels wait before they touch global memory.`);
}
