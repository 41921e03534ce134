import { rmSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { describe, inject, onTestFinished, test } from "vitest";
import { root } from "../../wasm/scripts/host.mjs";
import { condaEnvironment } from "../../wasm/scripts/toolchain.mjs";
import { createProject, temporaryFolder } from "./support/project.js";
import { expectProgramToResume } from "./support/visits.js";

/** The Node of this major version: the one that runs the tests, or else conda-forge's. */
async function node(major: number): Promise<string> {
  if (parseInt(process.versions.node) === major) return process.execPath;
  const advice = `This test needs Node ${major}.`;
  return join(await condaEnvironment(`node-${major}`, [`nodejs=${major}`], advice), "bin/node");
}

describe.each([
  [20, "simd128"],
  [26, "relaxed"],
])("Node %i", (major, simd) => {
  test.each([false, true])("worker: %s", async (worker) => {
    await expectProgramToResume(await node(major), inject("project"), worker, { simd });
  });
});

// This builds the last commit, not the working tree.
test("installed from a git URL, the package builds itself", { timeout: 900_000 }, async () => {
  const project = temporaryFolder();
  onTestFinished(() => rmSync(project, { recursive: true }));
  await createProject(project, `git+${pathToFileURL(root).href}`);
  await expectProgramToResume(process.execPath, project, false, {});
});
