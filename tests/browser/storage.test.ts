import type { OntrainError } from "ontrain";
import type { Page } from "playwright-core";
import { expect, test } from "vitest";

import { openPage } from "./support/index.js";
import { equip, generationsIn } from "./support/saving.js";

async function openEquipped(options: Parameters<typeof openPage>[0] = {}) {
  const site = await openPage(options);
  return { ...site, page: await equip(site.page), newTab: async () => equip(await site.newTab()) };
}

const failureOfLoad = (page: Page): Promise<unknown> =>
  page.evaluate(() => saving.load("indexeddb://a").catch(({ code, message }: OntrainError) => `${code}: ${message}`));

test("checkpoints are saved, listed, loaded in another tab and removed", async () => {
  const { page, newTab } = await openEquipped();
  const before = Date.now();
  const bytes = await page.evaluate(async () => {
    await saving.save("indexeddb://b/ü 1", 1);
    await saving.save("indexeddb://a", 2);
    await saving.save("indexeddb://a", 3);
    return (await (await saving.session).checkpointState.toBytes({ includeOptimizerState: true })).length;
  });
  const other = await newTab();
  const entries = await other.evaluate(() => ontrain.CheckpointState.list());
  expect(entries).toMatchObject([
    { location: "indexeddb://a", bytes },
    { location: "indexeddb://b/ü 1", bytes },
  ]);
  expect(entries[0]!.savedAt).toBeGreaterThanOrEqual(before);
  expect(await other.evaluate((all) => Promise.all(all.map(({ location }) => saving.load(location))), entries)).toEqual(
    [3, 1],
  );
  expect(await generationsIn(other)).toBe(2);

  await other.evaluate(() => ontrain.CheckpointState.remove("indexeddb://a"));
  expect(await failureOfLoad(page)).toMatch(/^NOT_FOUND: .*indexeddb:\/\/a/);
  expect(await generationsIn(page)).toBe(1);
});

test.each(["flipped", "shortened", "missing"])("a %s chunk is INVALID_CHECKPOINT", async (damage) => {
  const { page } = await openEquipped();
  await page.evaluate(async (kind) => {
    await saving.save("indexeddb://a", 1);
    const chunks = await saving.chunkStore();
    const key = (await saving.settled(chunks.getAllKeys()))[1]!;
    const chunk = new Uint8Array((await saving.settled(chunks.get(key))) as ArrayBuffer);
    chunk[1234]! ^= kind === "flipped" ? 1 : 0;
    if (kind === "missing") await saving.settled(chunks.delete(key));
    else await saving.settled(chunks.put(chunk.buffer.slice(kind === "shortened" ? 1 : 0), key));
  }, damage);
  expect(await failureOfLoad(page)).toMatch(/^INVALID_CHECKPOINT: indexeddb:\/\/a is damaged: part 2 of 3/);
});

test("a full quota rejects with STORAGE, and keeps the old checkpoint", async () => {
  const { page, server } = await openEquipped();
  const devtools = await page.context().newCDPSession(page);
  await devtools.send("Storage.overrideQuotaForOrigin", { origin: server.url, quotaSize: 15e6 });
  const failure = await page.evaluate(async () => {
    await saving.save("indexeddb://a", 1);
    return saving.save("indexeddb://a", 2).catch(({ code, message }: OntrainError) => `${code}: ${message}`);
  });
  expect(failure).toMatch(/^STORAGE: .*quota is full/);
  expect(await page.evaluate(() => saving.load("indexeddb://a"))).toBe(1);
  expect(await generationsIn(page)).toBe(1);
});

test("fit refuses, before its first step, a run whose checkpoint would not fit the quota", async () => {
  const { page } = await openEquipped();
  const outcome = await page.evaluate(async () => {
    // As the browsers answer that tell their quota. Chromium always says that 10 GiB are left.
    navigator.storage.estimate = async () => ({ quota: 5000, usage: 3000 });
    const model = "/tests/fixtures/basic/mlp.onnx";
    const session = await ontrain.TrainingSession.create({ model, loss: "crossEntropy" });
    const feeds = { input: ontrain.tensor(new Float32Array(20), [1, 20]), labels: ontrain.tensor([2]) };
    let steps = 0;
    const fitting = session.fit(feeds, { checkpoint: "indexeddb://a", onStep: () => steps++ });
    return fitting.catch(({ code, message }: OntrainError) => ({ code, message, steps }));
  });
  expect(outcome).toEqual({ code: "STORAGE", message: expect.stringContaining("there is room for only"), steps: 0 });
});

test("tabs that save and load one name at once never mix, or clear each other's chunks", async () => {
  const { page, newTab } = await openEquipped();
  await page.evaluate(() => saving.save("indexeddb://a", 0));
  const work = (tab: Page, first: number): Promise<number[]> =>
    tab.evaluate(async (from) => {
      const loaded: number[] = [];
      for (let mark = from; mark < from + 4; mark++) {
        await saving.save("indexeddb://a", mark);
        loaded.push(await saving.load("indexeddb://a"));
      }
      return loaded;
    }, first);
  const other = await newTab();
  const loaded = await Promise.all([work(page, 10), work(other, 20)]);
  for (const mark of loaded.flat()) expect([10, 11, 12, 13, 20, 21, 22, 23]).toContain(mark);
  expect(await generationsIn(page)).toBe(1);
});

test("without Web Locks, as over plain HTTP, only the chunks of old saves are cleared", async () => {
  const { page } = await openPage({ isolated: false });
  await page.evaluate(() => {
    Reflect.deleteProperty(Navigator.prototype, "locks");
    ontrain.configure({ worker: false });
  });
  await equip(page);
  await page.evaluate(async () => {
    await saving.save("indexeddb://a", 1);
    const chunks = await saving.chunkStore();
    for (const age of [1e3, 1e8]) await saving.settled(chunks.put(new ArrayBuffer(1), [`${Date.now() - age}-x`, 0]));
    await saving.save("indexeddb://a", 2);
  });
  expect(await generationsIn(page)).toBe(2);
});

test("a database that other code has opened empty gets its stores", async () => {
  const { page } = await openEquipped();
  const mark = await page.evaluate(async () => {
    (await saving.settled(indexedDB.open("ontrain"))).close();
    await saving.save("indexeddb://a", 1);
    return saving.load("indexeddb://a");
  });
  expect(mark).toBe(1);
});

test.each(["deletion", "transaction"])(
  "behind another connection's %s, fit can be aborted, or else fails",
  async (blocker) => {
    const { page } = await openPage();
    await page.clock.install();
    // The test's clock does not reach into a worker.
    await page.evaluate(() => ontrain.configure({ worker: false }));
    await equip(page, 5);
    const blocked = await page.evaluateHandle(async (kind) => {
      await saving.save("indexeddb://a", 1);
      const create = () =>
        ontrain.TrainingSession.create({ model: "/tests/fixtures/basic/mlp.onnx", loss: "crossEntropy" });
      const [first, second] = [await create(), await create()];
      const database = await saving.settled(indexedDB.open("ontrain"));
      const chunks = database.transaction(["entries", "chunks"], "readwrite").objectStore("chunks");
      const state = {
        holds: kind === "transaction",
        aborted: undefined as unknown,
        failures: [] as string[],
        unblock: () => {},
      };
      const keepBusy = (): unknown => state.holds && (chunks.count().onsuccess = keepBusy);
      keepBusy();
      if (kind === "deletion") indexedDB.deleteDatabase("ontrain");
      state.unblock = () => {
        state.holds = false;
        database.close();
      };

      const data = { input: ontrain.tensor(new Float32Array(20), [1, 20]), labels: ontrain.tensor([0]) };
      const checkpoint = "indexeddb://run";
      const controller = new AbortController();
      const open = indexedDB.open.bind(indexedDB);
      indexedDB.open = (...args) => (queueMicrotask(() => controller.abort("aborted")), open(...args));
      state.aborted = await first.fit(data, { checkpoint, signal: controller.signal }).catch((error: unknown) => error);
      await first.release();
      for (const work of [
        second.fit(data, { checkpoint }),
        saving.save("indexeddb://a", 2),
        ontrain.CheckpointState.list(),
      ]) {
        work.catch(({ code, message }: OntrainError) => state.failures.push(`${code}: ${message}`));
      }
      return state;
    }, blocker);
    expect(await blocked.evaluate(({ aborted }) => aborted)).toBe("aborted");
    const failuresAfterAMinute = () =>
      page.clock.runFor(60_000).then(() => blocked.evaluate(({ failures }) => failures));
    await expect
      .poll(failuresAfterAMinute, { timeout: 30_000 })
      .toEqual(Array(3).fill(expect.stringMatching(/^STORAGE: .*IndexedDB is blocked/)));

    await blocked.evaluate((state) => state.unblock());
    expect(await page.evaluate(() => saving.save("indexeddb://a", 3).then(() => saving.load("indexeddb://a")))).toBe(3);
    expect(await page.evaluate(async () => (await navigator.locks.query()).held)).toEqual([]);
  },
);
