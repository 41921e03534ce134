import type { Picture } from "ontrain/data";
import { expect, test } from "vitest";
import { openPage } from "./support/index.js";
import { importData, pixelErrors } from "./support/pictures.js";

const FOLDER = "/tests/fixtures/data";
const MODEL = "/tests/fixtures/architectures/resnet.torchscript.onnx";

async function open(routes = {}) {
  const { page } = await openPage({ routes });
  await importData(page);
  return page;
}

test("files give the image processor's pixels, turned as their EXIF data says", async () => {
  const errors = await pixelErrors(await open(), "data/pixels", FOLDER);
  expect(Math.max(...Object.values(errors).flat()), JSON.stringify(errors)).toBeLessThan(2);
});

test("every kind of picture gives the same pixels, and a fingerprint of its content", async () => {
  const { colours, prints, warnings } = await (
    await open()
  ).evaluate(async () => {
    const kindsOf = async (colour: string): Promise<Picture[]> => {
      const canvas = Object.assign(document.createElement("canvas"), { width: 32, height: 16 });
      const stream = canvas.captureStream();
      const context = Object.assign(canvas.getContext("2d")!, { fillStyle: colour });
      const video = Object.assign(document.createElement("video"), { srcObject: stream, muted: true });
      const playing = video.play();
      context.fillRect(0, 0, 32, 16);
      await playing;
      const element = Object.assign(new Image(), { src: canvas.toDataURL() });
      await element.decode();
      const offscreen = new OffscreenCanvas(32, 16);
      offscreen.getContext("2d")!.drawImage(canvas, 0, 0);
      const file = new File([await offscreen.convertToBlob()], colour);
      const frame = new VideoFrame(canvas, { timestamp: 0 });
      return [
        canvas,
        offscreen,
        video,
        frame,
        element,
        file,
        await createImageBitmap(canvas),
        context.getImageData(0, 0, 32, 16),
      ];
    };
    const [pictures, others] = [await kindsOf("#ff3300"), await kindsOf("#0033ff")];
    const of = (...images: Picture[]) =>
      data.images(
        images.map((image) => ({ image })),
        { size: 1, normalize: false },
      );
    const batch = await of(...pictures).batch([...pictures.keys()], { training: false, random: Math.random });
    return {
      colours: Array.from(batch.pixel_values!.data as Float32Array, (value) => Math.round(10 * value)),
      prints: pictures.map((each, at) => new Set([each, each, others[at]!].map((image) => of(image).fingerprint)).size),
      warnings: of(...pictures, ...pictures).warnings,
    };
  });
  expect(colours).toEqual(Array.from({ length: 8 }, () => [10, 2, 0]).flat());
  expect(prints).toEqual(Array(8).fill(2));
  expect(warnings).toEqual([expect.stringMatching(/^3 of 16 records, the first being records\[8\], had the canvas/)]);
});

test("an unreadable picture names its record and its file", async () => {
  const failure = await (
    await open()
  ).evaluate(
    async ([folder, model]) => {
      const good = { image: await (await fetch(`${folder}/small.png`)).blob(), label: "a" };
      const records = [good, good, { image: new File(["<html>"], "cat.jpg"), label: "b" }];
      const session = await ontrain.TrainingSession.create({ model: model!, loss: "crossEntropy" });
      const error = await session.fit(data.images(records, { size: 40 })).catch((reason: unknown) => reason);
      return error instanceof ontrain.OntrainError && error.message;
    },
    [FOLDER, MODEL],
  );
  expect(failure).toMatch(/^records\[2\]\.image \("cat\.jpg"\) cannot be read as a picture/);
});

test("a batch is made after the step before it has gone to the worker, and before that answers", async () => {
  const events = await (
    await open()
  ).evaluate(async (model) => {
    const session = await ontrain.TrainingSession.create({ model, loss: "crossEntropy" });
    const photos = data.images(
      [0, 1].map((label) => ({ image: new ImageData(40, 40), label })),
      { size: 40 },
    );
    const log: string[] = [];
    Worker.prototype.postMessage = new Proxy(Reflect.get(Worker.prototype, "postMessage"), {
      apply(post, worker: Worker, message: [{ args?: { value?: unknown }[] }]) {
        if (message[0].args?.[0]?.value === "step") {
          log.push("sent");
          worker.addEventListener("message", () => log.push("answered"), { once: true });
        }
        Reflect.apply(post, worker, message);
      },
    });
    await session.fit(
      { ...photos, batch: (...request) => (log.push("batch"), photos.batch(...request)) },
      { batchSize: 1 },
    );
    return log;
  }, MODEL);
  expect(events.slice(0, 3)).toEqual(["batch", "sent", "batch"]);
  expect(events.filter((event) => event === "answered")).toHaveLength(2);
});

test("a worker decodes and trains", async () => {
  const page = await open({
    "/worker.js": `
      import { TrainingSession } from "/dist/web/index.js";
      import { images } from "/dist/web/data.js";
      const record = async (label) => ({ image: await (await fetch("${FOLDER}/" + label)).blob(), label });
      const photos = images([await record("small.png"), await record("turned.jpg")], { size: 40, augment: true });
      const session = await TrainingSession.create({ model: "${MODEL}", loss: "crossEntropy", seed: 1, batchNorm: "frozen" });
      await session.fit(photos, { epochs: 20 }).then(() => session.evaluate(photos)).then(postMessage, (error) => postMessage(error.message));`,
  });
  const result = await page.evaluate(
    () =>
      new Promise(
        (resolve) => (new Worker("/worker.js", { type: "module" }).onmessage = (event) => resolve(event.data)),
      ),
  );
  expect(result).toMatchObject({ accuracy: 1 });
});

test("a large JPEG that is decoded small for augmenting is the same picture, in each of EXIF's orientations", async () => {
  const page = await open();
  const errors = await page.evaluate(async () => {
    const canvas = new OffscreenCanvas(1603, 1001);
    const context = canvas.getContext("2d")!;
    for (const [index, colour] of ["red", "lime", "blue", "white"].entries()) {
      context.fillStyle = colour;
      context.fillRect((index % 2) * 600, (index >> 1) * 400, 1603, 1001);
    }
    const plain = await canvas.convertToBlob({ type: "image/jpeg" });
    const turned = Array.from({ length: 8 }, (_, index) => {
      const exif = [255, 225, 0, 34, 69, 120, 105, 102, 0, 0, 77, 77, 0, 42, 0, 0, 0, 8, 0, 1, 1, 18, 0, 3, 0, 0, 0, 1];
      return [plain.slice(0, 2), Uint8Array.of(...exif, 0, index + 1, 0, 0, 0, 0, 0, 0), plain.slice(2)];
    });
    // The last is no JPEG, whatever it says. What follows their ends makes them as large as photos.
    const files = [...turned, [await canvas.convertToBlob()]].map(
      (parts) => new Blob([...parts, new Uint8Array(1e6)], { type: "image/jpeg" }),
    );
    const pictures = data.images(
      files.map((image) => ({ image })),
      { size: 32, normalize: false, augment: { flip: false, minArea: 1 } },
    );
    const pixelsOf = async (index: number, training: boolean) => {
      const feeds = (await pictures.batch([index], { training, random: Math.random })) as import("ontrain").Feeds;
      return feeds.pixel_values!.data as Float32Array;
    };
    const distance = (a: Float32Array, b: Float32Array) =>
      (255 * a.reduce((sum, x, i) => sum + Math.abs(x - b[i]!), 0)) / a.length;
    const results = [];
    for (const index of files.keys()) {
      const exact = await pixelsOf(index, false);
      results.push({
        reduced: distance(await pixelsOf(index, true), exact),
        upright: distance(await pixelsOf(0, false), exact),
      });
    }
    return results;
  });
  expect(Math.max(...errors.map(({ reduced }) => reduced))).toBeLessThan(3);
  expect(Math.min(...errors.slice(1, 8).map(({ upright }) => upright))).toBeGreaterThan(20);
});
