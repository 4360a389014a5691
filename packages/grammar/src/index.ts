export type { CallFormat, Constraint, ConstraintTool, JsonSchema } from "./Constraint.ts";
export { GrammarCompiler } from "./GrammarCompiler.ts";
export type { Grammar, Matcher } from "./Matcher.ts";
export type { Vocabulary } from "./vocabulary/Vocabulary.ts";
