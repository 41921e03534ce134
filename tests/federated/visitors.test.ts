// What visitors' browsers do to a node.
import { expect, test } from "vitest";
import { launchThrottling } from "../browser/support/throttling.js";
import { feedsOf, inNumpy, linearModel, linearSession, rowsOf, START } from "./support/linear.js";
import { startNode, until } from "./support/nodes.js";
import { joinFrom, openSite } from "./support/pages.js";
import { FleetProxy } from "./support/proxy.js";
import { useFlower } from "./support/server.js";

const flower = useFlower();
const rows = rowsOf(4);
const FEDAVG = { strategy: "FedAvg", arrays: START };
const newProxy = () => new FleetProxy(() => flower.link.url);
const expected = async (rounds: number) => (await inNumpy({ nodes: [rows], rounds })).map(({ arrays }) => arrays);
const errorsIn = ({ replies }: { replies: { error?: string }[] }) =>
  replies.flatMap(({ error }) => error ?? []).toSorted();

test("a tab that closes in mid-round, one that reloads and one with the wrong model do not stop the run", async () => {
  const { page: steady, newTab } = await openSite(newProxy());
  const [closing, reloading] = [await newTab(), await newTab()];
  const wrong = startNode({
    url: flower.link.url,
    session: await linearSession({ model: linearModel(["kernel", "b"]) }),
    data: feedsOf(rows),
  });
  await joinFrom(steady, "page", { rows });
  const wrongTab = await newTab();
  await wrongTab.route("**/linear.onnx", (route) => route.fulfill({ body: Buffer.from(linearModel(["w", "bias"])) }));
  await joinFrom(wrongTab, "page", { rows });
  // With these heartbeats, the server would wait an hour for a tab that left without a word.
  const hanging = await Promise.all(
    [closing, reloading].map((page) => joinFrom(page, "page", { rows, hang: true, heartbeat: 1800 })),
  );

  const run = flower.run({ ...FEDAVG, nodes: 5, rounds: 2 });
  for (const heard of hanging) await until(async () => (await heard()).some(({ hangs }) => hangs));
  await closing.close({ runBeforeUnload: true });
  await reloading.reload();
  const { rounds, exchanges } = await run;

  const refusals = [expect.stringMatching(/^INVALID_MODEL.*"b"/), expect.stringMatching(/^INVALID_MODEL.*"w"/)];
  const gone = expect.stringMatching(/unavailable/i);
  expect(exchanges.map(errorsIn)).toEqual([[gone, gone, ...refusals], refusals]);
  expect(rounds).toMatchObject(await expected(2));

  await wrong.leave();
  await wrongTab.reload();
  await joinFrom(reloading, "page", { rows });
  const again = await flower.run({ ...FEDAVG, nodes: 2, rounds: 1 });
  expect(again.exchanges.map(errorsIn)).toEqual([[]]);
  await Promise.all([steady.reload(), reloading.reload()]);
});

test("a worker that vanishes without a word is given up after its heartbeats", async () => {
  const { page } = await openSite(newProxy());
  const heard = await joinFrom(page, "worker", { rows, hang: true, heartbeat: 10 });
  startNode({ url: flower.link.url, session: await linearSession(), data: feedsOf(rows) });
  const run = flower.run({ ...FEDAVG, nodes: 2, rounds: 1 });
  await until(async () => (await heard()).length);
  await page.close();
  const { rounds, exchanges } = await run;
  expect(exchanges.map(errorsIn)).toEqual([[expect.stringMatching(/unavailable/i)]]);
  expect(rounds).toMatchObject(await expected(1));
});

test("clocks that are hours off are corrected across origins, and without Date two minutes are borne", async () => {
  const cors = { "Access-Control-Allow-Origin": "*", "Access-Control-Allow-Headers": "*" };
  const [dated, undated] = [
    await newProxy().listen({ ...cors, "Access-Control-Expose-Headers": "Date" }),
    await newProxy().listen(cors),
  ];
  const { newTab } = await openSite(newProxy());
  const joinWith = async (url: string, minutes: number) => {
    const page = await newTab();
    await page.evaluate(`{ const { now } = Date; Date.now = () => now() + ${minutes * 60_000} }`);
    return { page, heard: await joinFrom(page, "page", { rows, url }) };
  };
  const tabs = [
    await joinWith(dated, 3000),
    await joinWith(dated, -3000),
    await joinWith(undated, 2),
    await joinWith(undated, -1),
  ];
  const hopeless = await joinWith(undated, 60);

  const { rounds, exchanges } = await flower.run({ ...FEDAVG, nodes: 4, rounds: 1 });
  expect(exchanges.map(errorsIn)).toEqual([[]]);
  expect(rounds).toMatchObject(await expected(1));
  await expect
    .poll(hopeless.heard, { timeout: 60_000 })
    .toEqual([{ fatal: expect.stringMatching(/401.*exposes Date/) }]);
  await Promise.all(tabs.map(({ page }) => page.reload()));
});

test("a hidden tab, whose timers the browser slows to one a minute, keeps its place", async () => {
  const { server } = await openSite(newProxy());
  const browser = await launchThrottling([
    "--disable-gpu",
    "--enable-features=IntensiveWakeUpThrottling:grace_period_seconds/1",
  ]);
  const page = await browser.newPage();
  await page.goto(server.url);
  await joinFrom(page, "page", { rows, heartbeat: 10 });
  await page.evaluate("setInterval(() => (globalThis.ticked = Date.now()), 100)");
  await (await browser.newPage()).bringToFront();
  // By now the server would have given up on a node that kept time by such a timer.
  await until(() => page.evaluate("document.hidden && Date.now() - ticked > 25_000"));
  const { rounds, exchanges } = await flower.run({ ...FEDAVG, nodes: 1, rounds: 2 });
  expect(exchanges.map(errorsIn)).toEqual([[], []]);
  expect(rounds).toMatchObject(await expected(2));
  await page.reload();
});

test("a tab that the browser has frozen for longer than its heartbeats comes back", async () => {
  const { page } = await openSite(newProxy());
  await joinFrom(page, "page", { rows, heartbeat: 10 });
  await flower.send(1);
  const browser = await page.context().newCDPSession(page);
  // A paused page runs no timer and no task, as when a hidden tab is frozen.
  await browser.send("Debugger.enable");
  await browser.send("Debugger.pause");
  await flower.send(0);
  await browser.send("Debugger.resume");
  expect((await flower.run({ ...FEDAVG, nodes: 1, rounds: 1 })).rounds).toMatchObject(await expected(1));
  await page.reload();
});

test("steps that hold the thread for longer than the heartbeats allow do not lose the round", async () => {
  const hold = (seconds: number) => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1000 * seconds);
  // The server's patience is 30 s at first, and then twice the last step.
  const steps = [20, 32];
  const { errors } = startNode({
    url: flower.link.url,
    session: await linearSession(),
    data: feedsOf(rows),
    heartbeat: 15,
    fit: { epochs: 2, onStep: () => void hold(steps.shift()!) },
  });
  const { rounds } = await flower.run({ ...FEDAVG, nodes: 1, rounds: 1 });
  expect(rounds).toMatchObject((await expected(2)).slice(1));
  expect(errors).toEqual([]);
});
