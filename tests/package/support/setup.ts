// Packs what is in dist/, and installs the tarball once for all tests.
import { rmSync } from "node:fs";
import { join } from "node:path";
import type { TestProject } from "vitest/node";
import { root } from "../../../wasm/scripts/host.mjs";
import { createProject, run, temporaryFolder } from "./project.js";

declare module "vitest" {
  interface ProvidedContext {
    project: string;
    tarball: string;
  }
}

export default async function setup(tests: TestProject) {
  const project = temporaryFolder();
  const packed = await run("npm", ["pack", "--ignore-scripts", "--pack-destination", project], root);
  const tarball = join(project, packed.trim().split("\n").at(-1) ?? "");
  await createProject(project, tarball);
  tests.provide("project", project);
  tests.provide("tarball", tarball);
  return () => rmSync(project, { recursive: true });
}
