import { readFileSync, readdirSync } from "node:fs";
import { resolve } from "node:path";
import { fileURLToPath } from "node:url";

import { readSafetensors } from "./safetensors.js";
import { named, type Tensors } from "./tensors.js";

const FIXTURES = fileURLToPath(new URL("../../fixtures/", import.meta.url));

/** What PyTorch computed; tests/fixtures/README.md lists each folder's groups and `info`. */
export interface Fixture<Info> {
  info: Info;
  /** The tensors saved as `group/name`, by name. */
  group: (group: string) => Tensors;
}

/** A training run in basic/ or training/. Its groups are `batch0`…, `initial`, `gradients` and `weights`. */
export interface RunInfo {
  model: string;
  options: object;
  losses: number[];
  batches: number;
  accumulate: number;
  schedule: { type: "linear" | "cosine"; warmup: number } | null;
}

export function fixturePath(name: string): string {
  return resolve(FIXTURES, name);
}

/** The bytes of a model, such as "basic/mlp". */
export function fixtureModel(name: string): Uint8Array {
  return new Uint8Array(readFileSync(fixturePath(`${name}.onnx`)));
}

export function loadFixture<Info = RunInfo>(name: string): Fixture<Info> {
  const { tensors, metadata } = readSafetensors(readFileSync(fixturePath(`${name}.safetensors`)));
  return {
    info: JSON.parse(named(metadata, "info")) as Info,
    group: (group) => {
      const members = Object.entries(tensors).filter(([key]) => key.startsWith(`${group}/`));
      return Object.fromEntries(members.map(([key, value]) => [key.slice(group.length + 1), value]));
    },
  };
}

/** The names that `loadFixture` takes, for every fixture in a folder. */
export function fixturesIn(folder: string): string[] {
  const files = readdirSync(fixturePath(folder)).filter((file) => file.endsWith(".safetensors"));
  if (files.length === 0) throw new Error(`No fixtures in ${folder}`);
  return files.map((file) => `${folder}/${file.slice(0, -".safetensors".length)}`);
}
