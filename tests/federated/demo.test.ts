// What `npm run start:federated` starts.
import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { request } from "node:http";
import { text } from "node:stream/consumers";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { launchChromium } from "../browser/support/chromium.js";
import { expectToFit, press, textOf } from "../browser/support/driving.js";
import { PATIENCE } from "./support/server.js";

let demo: ChildProcess;
let url: URL;

beforeAll(async () => {
  demo = spawn(process.execPath, ["demos/federated/start.mjs"], { stdio: ["ignore", "ignore", "pipe"] });
  url = await new Promise((resolve, reject) => {
    let log = "";
    demo.stderr!.on("data", (piece) => {
      const [, address] = /open (\S+) in/.exec((log += piece)) ?? [];
      if (address) resolve(new URL(address));
    });
    demo.on("exit", () => reject(new Error(log)));
  });
}, PATIENCE);

afterAll(async () => {
  if (demo.kill()) await once(demo, "exit");
});

/** Unlike `fetch`, this sends the path as it is. Only the SuperLink names itself in its answers. */
async function reachesFlower(method: string, path: string): Promise<boolean> {
  const [response] = await once(request({ host: url.hostname, port: url.port, method, path }).end(), "response");
  await text(response);
  expect(response.statusCode, `${method} ${path}`).toBeGreaterThanOrEqual(400);
  return response.headers.server === "uvicorn";
}

test("the proxy passes the Fleet API, and refuses every other path", async () => {
  expect(await reachesFlower("POST", "/v1/fleet/pull-messages")).toBe(true);
  const others = [
    "/health",
    "/docs",
    "/openapi.json",
    "/v1/control/start-run",
    "/v1/runtime/pull-messages",
    "/v1/fleet",
    "/v1/fleetx/pull-messages",
  ];
  const detours = ["../", "%2e%2e/", "..%2f", "x/../../", "..\\", "x?/../../"].map(
    (step) => `/v1/fleet/${step}control/start-run`,
  );
  for (const path of [...others, ...detours, "/v1/control/start-run?/v1/fleet/x", "//v1/fleet/x"]) {
    for (const method of ["GET", "POST"]) expect(await reachesFlower(method, path), `${method} ${path}`).toBe(false);
  }
});

test("five tabs take different classes, and learn all ten", async ({ annotate }) => {
  const browser = await launchChromium();
  onTestFinished(() => browser.close());
  const context = await browser.newContext();
  const page = await context.newPage();
  await page.goto(url.href);
  await textOf(page, "#verdict", /^After round/);
  for (let tab = 1; tab < 5; tab++) await Promise.all([context.waitForEvent("page"), press(page, "Open another tab")]);
  const headings = await Promise.all(context.pages().map((tab) => textOf(tab, "#classes", /pictures/)));
  expect(new Set(headings).size).toBe(5);

  await annotate(await textOf(page, "#verdict", /gets [5-9]\d\.\d%/));
  await expectToFit(page, "federated");
  await press(page, "Leave");
  await textOf(page, "#status", /has left/);
  await press(page, "Join");
  await textOf(page, "#status", /Waiting|Training|Testing/);
});
