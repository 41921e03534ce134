// The caller's side of `customOps`.
import type { Runtime } from "../runtime/runtime.js";
import { type Source, Sources } from "../source.js";
import { SourceReader } from "../storage/source-reader.js";
import { arrayOf, type Check, invalid, isRecord, optional } from "../util/check.js";
import { checkOp } from "./checks.js";
import { type CustomOpRef, readOps } from "./load.js";
import type { CustomOp } from "./types.js";

export function customOpsOption(sources: Sources): Check<CustomOpRef[] | undefined> {
  return optional(
    arrayOf((value, name) =>
      isRecord(value) ? { kind: "inline", op: checkOp(value, name) } : sources.check(value, name),
    ),
  );
}

/** Functions cannot be sent to another thread. */
export async function refuseInlineInWorker(runtime: Runtime, refs: CustomOpRef[] = []): Promise<void> {
  const inline = refs.find((ref) => ref.kind === "inline");
  if (!inline || !(await runtime.inWorker())) return;
  throw invalid(
    `The custom operator ${inline.op.domain}::${inline.op.name} is an inline object, which cannot reach the core's ` +
      "worker. Pass the URL of a module that exports it, or call configure({ worker: false }) first.",
  );
}

/**
 * The operators of an ES module or a `.wasm` library, loaded on this thread, as {@link checkGradient} needs them.
 * A session takes the source itself.
 */
export function loadCustomOps(source: Source): Promise<CustomOp[]> {
  return Sources.use(async (sources) =>
    readOps(new SourceReader({ pull: sources.pull }), sources.check(source, "source")),
  );
}
