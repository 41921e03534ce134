// Nodes in Chromium, on a page whose own server passes the Fleet API on.
import { openPage } from "../../browser/support/index.js";
import { linearModel, OPTIONS } from "./linear.js";
import type { FleetProxy } from "./proxy.js";

const SCRIPT = "/tests/federated/support/page-node.js";

export const openSite = ({ routes }: FleetProxy) => openPage({ routes: { ...routes, "/linear.onnx": linearModel() } });

/** Starts page-node.js, and gives a function that reads what it has reported. */
export async function joinFrom(
  page: { evaluate(script: string): Promise<any> },
  where: "page" | "worker",
  settings: object,
): Promise<() => Promise<any[]>> {
  const [given, heard] = [JSON.stringify({ options: OPTIONS, ...settings }), `heard${crypto.randomUUID().slice(0, 8)}`];
  const start = {
    page: `import("${SCRIPT}").then(({ join }) => join(${given}, report)).catch((error) => report({ fatal: error.message }))`,
    worker: `Object.assign((globalThis.${heard}Worker = new Worker("${SCRIPT}", { type: "module" })), { onmessage: ({ data }) => report(data) }).postMessage(${given})`,
  };
  await page.evaluate(
    `{ globalThis.${heard} = []; const report = (event) => ${heard}.push(event); void ${start[where]} }`,
  );
  return () => page.evaluate(heard);
}
