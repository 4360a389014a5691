// The `js` examples of the manual's pages.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";

export function examplesOf(page: string): string[] {
  return [...readFileSync(page, "utf8").matchAll(/```js\n(.*?)```/gs)].map(([, example]) => example);
}

/** What follows the page's first `npm install`. */
export function installOf(page: string): string {
  const install = readFileSync(page, "utf8").match(/^npm install ([^#\n]+)/m)?.[1];
  assert(install, `${page} has examples, but names no install`);
  return install.trim();
}

/** Each line that an example prints must stand in it as a comment. */
export function expectPrinted(page: string, example: string, output: string): void {
  const printed = output.trim();
  assert(printed !== "", `${page}: an example prints nothing`);
  for (const line of printed.split("\n"))
    assert(example.includes(`// ${line}\n`), `${page}: an example prints ${line}`);
}
