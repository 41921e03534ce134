import { expect, test } from "vitest";

import { cut, type HubFile, standInHub, WEB_PAGE } from "../node/hub/stand-in.js";
import { fixtureModel } from "../node/support/index.js";
import { openPage } from "./support/index.js";

const MLP = fixtureModel("basic/mlp");
const LOAD = `
  import { TrainingSession } from "/dist/web/index.js";
  import { pretrained } from "/dist/web/hub.js";
  export async function load(id, host) {
    const { model, externalData } = await pretrained(id, { host });
    return (await TrainingSession.create({ model, externalData })).outputNames(false).join();
  }`;
const WORKER =
  'import { load } from "/load.js"; onmessage = ({ data }) => load(...data).catch(String).then(postMessage);';

test("a file is kept only once it is whole, and then serves a page and a worker without the hub", async () => {
  const files: Record<string, HubFile> = { "config.json": "{}" };
  const { host, asked } = await standInHub({ "me/model": files, "me/gated": "gated" });
  const { page } = await openPage({ routes: { "/load.js": LOAD, "/worker.js": WORKER } });
  const load = (id = "me/model") =>
    page.evaluate(`import("/load.js").then((it) => it.load("${id}", "${host}")).catch(String)`);
  const kept = () =>
    page.evaluate(async () =>
      (await (await caches.open("ontrain-hub")).keys()).map(({ url }) => url.split("/").at(-1)),
    );

  expect(await load("me/gated")).toMatch("me/gated is gated");
  for (const [file, message] of [
    [cut(MLP), /cut short|Could not download/],
    [MLP.subarray(0, 500), /cut short or damaged/],
    [WEB_PAGE, /is a web page/],
  ] as const) {
    files["onnx/model.onnx"] = file;
    expect(await load()).toMatch(message);
    expect(await kept()).toEqual(["config.json"]);
  }
  files["onnx/model.onnx"] = MLP;
  expect(await load()).toBe("logits");

  asked.length = 0;
  const inWorker = await page.evaluate(
    (message) => {
      const worker = new Worker("/worker.js", { type: "module" });
      worker.postMessage(message);
      return new Promise((resolve) => (worker.onmessage = ({ data }) => resolve(data)));
    },
    ["me/model", host],
  );
  expect([inWorker, await load(), asked]).toEqual(["logits", "logits", []]);

  const url = `${host}/me/model/resolve/main/onnx/model.onnx`;
  await page.evaluate(async (key) => (await caches.open("ontrain-hub")).put(key, new Response("damaged")), url);
  expect([await load(), asked]).toEqual(["logits", ["onnx/model.onnx"]]);

  await page.evaluate(async () => {
    await caches.delete("ontrain-hub");
    Cache.prototype.put = () => Promise.reject(new DOMException("Full", "QuotaExceededError"));
  });
  expect([await load(), await kept()]).toEqual(["logits", []]);
});
