// The other side of TaskThread.
import { parentPort } from "node:worker_threads";
import { WarpfuseError } from "@warpfuse/core";
import { Budget, OverBudget } from "../limits.ts";
import { compileProgram } from "../program/compileProgram.ts";
import { indexTokens } from "../vocabulary/TokenIndex.ts";
import type { Compiled, CompileTask, Task } from "./messages.ts";

function compile({ json, missingBytes, steps }: CompileTask): Compiled {
  try {
    return { program: compileProgram(JSON.parse(json), missingBytes, new Budget(steps)) };
  } catch (error) {
    if (error instanceof WarpfuseError) return { refusal: error.message };
    if (error instanceof OverBudget) return { refusal: error.message, outOf: error.unit };
    // The stack is the limit of a regular expression's nesting.
    if (error instanceof RangeError) return { refusal: "the schema nests too deeply to compile" };
    throw error;
  }
}

parentPort?.on("message", (task: Task) => parentPort?.postMessage("json" in task ? compile(task) : indexTokens(task)));
