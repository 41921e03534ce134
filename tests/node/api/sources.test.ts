import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import { pathToFileURL } from "node:url";
import { gzipSync } from "node:zlib";

import { create } from "@bufbuild/protobuf";
import * as onnx from "onnx-buf";
import { CheckpointState, inspect, type LoadProgress, runtimeInfo, type Source } from "ontrain";
import { describe, expect, onTestFinished, test, vi } from "vitest";

import { type Server, serve, type ServerOptions } from "../../browser/support/server.js";
import { readModel, writeModel } from "../support/index.js";
import { bitsOf, expectFailure, MLP, open, temporary } from "./support.js";

const bytes = new Uint8Array(readFileSync(MLP));

async function site(routes: ServerOptions["routes"]): Promise<Server> {
  const server = await serve(dirname(temporary()), { routes });
  onTestFinished(() => server.close());
  return server;
}

async function expectSameWeights(options: Parameters<typeof open>[0]): Promise<void> {
  expect(await bitsOf(await open(options))).toBe(await bitsOf(await open()));
}

describe("a model", () => {
  test.each<[string, () => Source]>([
    ["a relative path", () => relative(process.cwd(), MLP)],
    ["a file URL", () => pathToFileURL(MLP)],
    ["a Buffer within a larger one", () => Buffer.concat([Buffer.of(1, 2, 3), bytes]).subarray(3)],
    ["an ArrayBuffer", () => bytes.buffer],
    ["a Blob", () => new Blob([bytes])],
    ["a Response", () => new Response(bytes)],
    ["a data URL", () => `data:application/octet-stream;base64,${Buffer.from(bytes).toString("base64")}`],
  ])("loads from %s", async (_, source) => {
    await expectSameWeights({ model: source() });
    expect(bytes).toEqual(new Uint8Array(readFileSync(MLP)));
  });

  test("loads from a URL, compressed or not, and reports its progress", async () => {
    const packed = gzipSync(bytes);
    const { url } = await site({
      "/plain.onnx": bytes,
      "/packed.onnx": (_, response) =>
        response.writeHead(200, { "Content-Encoding": "gzip", "Content-Length": packed.length }).end(packed),
    });
    for (const name of ["plain", "packed"]) {
      const reports: LoadProgress[] = [];
      await expectSameWeights({ model: `${url}/${name}.onnx`, onProgress: (report) => reports.push(report) });
      expect(reports.at(-1)).toEqual({ loadedBytes: bytes.length, totalBytes: bytes.length });
    }
  });

  test("that is missing, refused or cut short says so", async () => {
    const { url } = await site({
      "/forbidden.onnx": (_, response) => response.writeHead(403).end(),
      "/page.onnx": "<!doctype html><title>My app</title>",
      "/short.onnx": (_, response) =>
        response
          .writeHead(200, { "Content-Length": bytes.length })
          .write(bytes.slice(0, 500), () => response.destroy()),
    });
    await expectFailure(open({ model: `${url}/none.onnx` }), "NOT_FOUND", /none\.onnx.*404/);
    await expectFailure(open({ model: await fetch(`${url}/none.onnx`) }), "NOT_FOUND", /none\.onnx.*404/);
    await expectFailure(open({ model: `${url}/forbidden.onnx` }), "STORAGE", /forbidden\.onnx.*403/);
    await expectFailure(open({ model: `${url}/page.onnx` }), "INVALID_MODEL", /page\.onnx.*HTML/);
    await expectFailure(open({ model: `${url}/short.onnx` }), "INVALID_MODEL", /short\.onnx was cut short/);
    await expectFailure(open({ model: await fetch(`${url}/short.onnx`) }), "INVALID_MODEL", /cut short/);
    await expectFailure(open({ model: bytes.slice(0, 500) }), "INVALID_MODEL", /truncated|cut short/);
    await expectFailure(open({ model: new Uint8Array() }), "INVALID_MODEL", /empty/);
    await expectFailure(open({ model: temporary("none.onnx") }), "NOT_FOUND", /none\.onnx/);
    await expectFailure(open({ model: dirname(MLP) }), "INVALID_ARGUMENT", /folder/);
    await expectFailure(CheckpointState.load(MLP), "INVALID_CHECKPOINT", /model/);
    await expectFailure(CheckpointState.load("indexeddb://run"), "UNSUPPORTED", /In Node, use a file/);
  });

  test.each(["URL", "Response"])("stops loading from a %s on abort, and frees everything", async (kind) => {
    let closed = false;
    const { url } = await site({
      "/stalls.onnx": (_, response) => response.on("close", () => (closed = true)).write(bytes.slice(0, 2000)),
    });
    await open();
    const { usedBytes } = await runtimeInfo();
    const controller = new AbortController();
    const reason = new Error("Cancelled");
    const model = kind === "URL" ? `${url}/stalls.onnx` : await fetch(`${url}/stalls.onnx`);
    const onProgress = (): void => {
      controller.abort(reason);
    };
    await expect(open({ model, onProgress, signal: controller.signal })).rejects.toBe(reason);
    await vi.waitFor(async () => {
      expect(closed).toBe(true);
      expect((await runtimeInfo()).usedBytes).toBeLessThanOrEqual(usedBytes + 256);
    });
  });
});

/** The MLP with all its weights moved to one file at `location`. */
function externalized(location: string): { model: Uint8Array; data: Uint8Array } {
  const model = readModel(bytes);
  const data = Buffer.concat(model.graph.initializer.map(({ rawData }) => rawData));
  let offset = 0;
  for (const initializer of model.graph.initializer) {
    const entries = Object.entries({ location, offset, length: initializer.rawData.length });
    offset += initializer.rawData.length;
    initializer.externalData = entries.map(([key, value]) =>
      create(onnx.StringStringEntryProtoSchema, { key, value: String(value) }),
    );
    initializer.dataLocation = onnx.TensorProto_DataLocation.EXTERNAL;
    initializer.rawData = new Uint8Array();
  }
  return { model: writeModel(model), data };
}

describe("external data", () => {
  test("is found beside a path or a URL, or given", async () => {
    const { model, data } = externalized("parts/a #1.bin");
    const path = temporary("model.onnx");
    writeFileSync(path, model);
    mkdirSync(join(dirname(path), "parts"));
    writeFileSync(join(dirname(path), "parts/a #1.bin"), data);
    const { url } = await site({ "/m/model.onnx": model, "/m/parts/a%20%231.bin": data });

    await expectSameWeights({ model: path });
    await expectSameWeights({ model: `${url}/m/model.onnx?download=true` });
    await expectSameWeights({ model: await fetch(`${url}/m/model.onnx`) });
    await expectSameWeights({ model, externalData: { "parts/a #1.bin": new Blob([data.slice()]) } });
  });

  test("that is missing or short is named, and inspect does without it", async () => {
    const { model, data } = externalized("weights.bin");
    const { url } = await site({ "/model.onnx": model });
    await expectFailure(open({ model }), "NOT_FOUND", /"weights\.bin".*externalData/);
    await expectFailure(open({ model: `${url}/model.onnx` }), "NOT_FOUND", /"weights\.bin".*404.*externalData/);
    await expectFailure(open({ model, externalData: { "weights.bin": data.slice(0, 9) } }), "INVALID_MODEL", /weights/);
    expect(await inspect(model)).toEqual(await inspect(MLP));
  });

  test("cannot leave the model's folder or origin", async () => {
    const other = await site({});
    const host = other.url.slice("http://".length);
    const locations = ["../w", "a/../../w", "..\\w", "/w", "%2e%2e/w", ".\t./w", `//${host}/w`, `${other.url}/w`];
    const models = locations.map((location, index) => [`/m/${index}.onnx`, externalized(location).model] as const);
    const home = await site({ ...Object.fromEntries(models), "/w": externalized("w").data });
    for (const [path] of models) await expect(open({ model: home.url + path })).rejects.toThrow(/external data/i);
    expect(home.requests.filter((path) => !path.startsWith("/m/"))).toEqual([]);
    expect(other.requests).toEqual([]);
  });

  test("follows a link only where the model itself leads", async () => {
    const { model, data } = externalized("weights.bin");
    const [folder, blobs] = [dirname(temporary()), dirname(temporary())];
    writeFileSync(join(blobs, "1"), model);
    writeFileSync(join(blobs, "2"), data);
    symlinkSync(join(blobs, "2"), join(folder, "weights.bin"));
    symlinkSync(join(blobs, "1"), join(folder, "linked.onnx"));
    writeFileSync(join(folder, "plain.onnx"), model);
    await expectSameWeights({ model: join(folder, "linked.onnx") });
    await expectFailure(open({ model: join(folder, "plain.onnx") }), "INVALID_MODEL", /out of the model's folder/);
  });
});
