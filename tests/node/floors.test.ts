import { readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path/posix";
import { parseSync, Visitor } from "rolldown/utils";
import { expect, test } from "vitest";
import { entries } from "../../wasm/scripts/entries.mjs";

// A file imports from its own floor and those below. It is on the floor of the longest prefix that its path has.
const FLOORS = {
  shared: ["errors.ts", "tensor.ts", "messages.ts", "runtime/protocol.ts", "util/", "storage/", "custom/", "lora/"],
  core: ["core/"],
  runtime: ["runtime/"],
  handles: ["handle.ts", "source.ts", "seed.ts", "custom/options.ts", "fit/"],
  classes: [
    "training-session.ts",
    "checkpoint-state.ts",
    "lora-adapter.ts",
    "inspect.ts",
    "lora/generate.ts",
    "session/",
  ],
  entries: entries.map(({ source }) => source.replace(/index$/, "") || "index.ts"),
};

const ALIASES: Record<string, string[]> = {
  "#files": ["storage/files.node.ts", "storage/files.web.ts"],
  "#glue": ["runtime/glue.d.ts"],
  "#platform": ["runtime/platform.node.ts", "runtime/platform.web.ts"],
  "#worker": ["runtime/worker.node.ts", "runtime/worker.web.ts"],
  ...Object.fromEntries(entries.map(({ specifier, source }) => [specifier, [`${source}.ts`]])),
};

const places = Object.values(FLOORS)
  .flatMap((prefixes, floor) => prefixes.map((prefix) => ({ prefix, floor })))
  .toSorted((a, b) => b.prefix.length - a.prefix.length);
const placeOf = (file: string) => places.find(({ prefix }) => file.startsWith(prefix));

/** The files of js/ that one of them imports in any way, if only for a type. */
function importsOf(file: string): string[] {
  const specifiers: string[] = [];
  const note = ({ source }: { source: object | null }): void => {
    if (source && "value" in source) specifiers.push(String(source.value));
  };
  new Visitor({
    ImportDeclaration: note,
    ImportExpression: note,
    ExportAllDeclaration: note,
    ExportNamedDeclaration: note,
    TSImportType: note,
  }).visit(parseSync(file, readFileSync(join("js", file), "utf8")).program);
  return specifiers.flatMap(
    (name) => ALIASES[name] ?? (/^[.#]/.test(name) ? join(dirname(file), name.replace(/\.js$/, ".ts")) : []),
  );
}

const files = readdirSync("js", { recursive: true, encoding: "utf8" }).filter((name) => name.endsWith(".ts"));
const imports = new Map(files.map((file) => [file, importsOf(file)]));
const edges = [...imports].flatMap(([from, targets]) => targets.map((to) => ({ from, to })));

test("every file has a floor, and every import is understood", () => {
  expect(new Set(files.map(placeOf))).toEqual(new Set(places));
  expect(edges.filter(({ to }) => !imports.has(to))).toEqual([]);
});

test("no file imports from a higher floor", () => {
  expect(edges.filter(({ from, to }) => placeOf(to)!.floor > placeOf(from)!.floor)).toEqual([]);
});

test("only the runtime reaches into the core", () => {
  const outsiders = edges.filter(({ from, to }) => to.startsWith("core/") && !from.startsWith("core/"));
  expect(new Set(outsiders.map(({ from }) => from))).toEqual(new Set(["runtime/engine.ts", "runtime/runtime.ts"]));
});

test("imports form no circle", () => {
  const circles: string[] = [];
  const visited = new Set<string>();
  const visit = (file: string, trail: string[]): void => {
    if (trail.includes(file)) circles.push([...trail.slice(trail.indexOf(file)), file].join(" → "));
    if (visited.has(file)) return;
    visited.add(file);
    for (const target of imports.get(file) ?? []) visit(target, [...trail, file]);
  };
  for (const file of files) visit(file, []);
  expect(circles).toEqual([]);
});
