import { expect, test } from "vitest";
import { faultOf } from "../../../tools/lint/checkGridWaits.ts";
import { findCircle } from "../../../tools/lint/checkImports.ts";
import { rebuiltBy } from "../../../tools/lint/checkRebuilds.ts";

const sass = (...lines) =>
  lines.map((line, i) => `    /*${(16 * i).toString(16).padStart(4, "0")}*/    ${line} ;`).join("\n");

test.each([
  ["waits first", ["ACQBULK", "LDG.E R0, [R2]", "EXIT"], undefined],
  ["prefetches and guesses first", ["UBLKPF.L2 [UR4]", "LDG.E.STRONG.SYS R0, [R2]", "ACQBULK", "EXIT"], undefined],
  ["jumps to its wait and back", ["BRA 0x30", "STG.E [R2], R0", "EXIT", "ACQBULK", "BRA 0x10"], undefined],
  ["loads first", ["LDG.E.CONSTANT R0, [R2]", "ACQBULK", "EXIT"], "LDG.E.CONSTANT at 0x0 can touch"],
  ["can jump over its wait", ["@P0 BRA 0x20", "ACQBULK", "UTMALDG.2D [UR8], [UR4]", "EXIT"], "UTMALDG.2D at 0x20"],
  ["waits in some threads", ["@!P1 ACQBULK", "STG.E [R2], R0", "EXIT"], "STG.E at 0x10"],
  ["never waits", ["STS [R2], R0", "EXIT"], "never waits"],
])("the machine code of a kernel that %s is judged so", (_, lines, fault) => {
  expect(faultOf(sass(...lines))).toEqual(fault && expect.stringContaining(fault));
});

test("a circle of imports is found, and a diamond is none", () => {
  const imports = new Map(Object.entries({ a: ["b", "c"], b: ["d"], c: ["d"], d: [] }));
  expect(findCircle(imports)).toBeUndefined();
  expect(findCircle(imports.set("d", ["c"]))).toEqual(["d", "c", "d"]);
});

test("an edit rebuilds the tasks that read the file, and those that wait for them", () => {
  const task = (name, command, file, ...dependencies) => ({
    taskId: name,
    directory: `packages/${name}`,
    command,
    inputs: { [file]: "hash" },
    dependencies,
  });
  const tasks = [
    task("core", "build", "include/view.cuh"),
    task("kit", "<NONEXISTENT>", "include/tiles.cuh", "core"),
    task("gemm", "build", "native/gemm.cu", "kit"),
    task("gelu", "build", "native/gelu.cu", "core"),
  ];
  expect(rebuiltBy("packages/kit/include/tiles.cuh", tasks)).toEqual(["gemm"]);
  expect(rebuiltBy("packages/core/include/view.cuh", tasks)).toEqual(["core", "gelu", "gemm"]);
});
