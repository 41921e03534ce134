// Pictures that are pixels already. Files, canvases and videos are in tests/browser/images.test.ts.
import { OntrainError } from "ontrain";
import { type ImageOptions, images, type Pixels } from "ontrain/data";
import { expect, test } from "vitest";
import { bitsOf, open, temporary } from "../api/support.js";
import { expectClose, fixturePath, loadFixture, named } from "../support/index.js";
import { meanErrors, numbersOf, type PixelInfo, wholeBatch } from "./support.js";

const fixture = loadFixture<PixelInfo>("data/pixels");
const rgb = named(fixture.group("first"), "rgb");
const picture: Pixels = { data: rgb.data as Uint8Array, height: rgb.dims[0]!, width: rgb.dims[1]! };
const pixels = (width: number, ...bytes: number[]): Pixels => ({ data: Uint8Array.from(bytes), width, height: 1 });

async function valuesOf(image: Pixels, options: Partial<ImageOptions>, training = false, random?: () => number) {
  const dataset = images([{ image }], {
    size: { width: image.width, height: image.height },
    normalize: false,
    ...options,
  });
  return numbersOf((await wholeBatch(dataset, training, random)).pixel_values);
}

test.each(Object.entries(fixture.info.options))(
  "pixels are those of the image processor: %s",
  async (name, options) => {
    const [error] = meanErrors(await valuesOf(picture, options), named(fixture.group("expected"), name));
    expect(error).toBeLessThan(0.1);
  },
);

test.each<[string, Pixels, Partial<ImageOptions>, number[]]>([
  ["channels first", pixels(2, 255, 0, 51, 0, 102, 0), {}, [1, 0, 0, 0.4, 0.2, 0]],
  ["channels last", pixels(2, 255, 0, 51, 0, 102, 0), { channelsLast: true }, [1, 0, 0.2, 0, 0.4, 0]],
  ["grey to RGB", pixels(1, 51), {}, [0.2, 0.2, 0.2]],
  ["RGB to grey", pixels(1, 0, 255, 0), { grayscale: true, normalize: undefined }, [0.587]],
  ["white behind transparency", pixels(2, 0, 0, 0, 0, 0, 0, 0, 204), { grayscale: true }, [1, 0.2]],
  ["ImageNet's by default", pixels(1, 0), { normalize: undefined }, [-0.485 / 0.229, -0.456 / 0.224, -0.406 / 0.225]],
  ["a given mean", pixels(1, 255), { normalize: { mean: [0, 0.5, 1], std: 0.5 } }, [2, 1, 0]],
])("%s", async (_, image, options, expected) => {
  expectClose(await valuesOf(image, options), expected);
});

test("augmentation mirrors and crops, in training only", async () => {
  const ramp = { data: Uint8Array.from({ length: 64 * 64 }, (_, at) => 4 * (at % 64)), width: 64, height: 64 };
  const row = async (augment: ImageOptions["augment"], draw: number, training = true) =>
    (await valuesOf(ramp, { size: 8, grayscale: true, augment }, training, () => draw)).slice(0, 8);
  const plain = await row(false, 0);
  expect(await row(true, 0, false)).toEqual(plain);
  expect(await row({ minArea: 1 }, 0)).toEqual(plain.toReversed());
  expect(await row({ minArea: 1 }, 0.7)).toEqual(plain);
  // The least area, at its narrowest, at the left edge.
  const cropped = await row({ flip: false, minArea: 1 / 3 }, 0);
  expect(cropped[6]! - cropped[1]!).toBeCloseTo((plain[6]! - plain[1]!) / 2, 2);
  expect(cropped[0]).toBeLessThan(plain[0]!);
});

test("an augmented run resumes to the same bits", async () => {
  const records = ["a", "b", "c", "a", "b", "c", "a"].map((label, index) => ({
    image: { ...picture, data: picture.data.map((byte) => byte + index) },
    label,
  }));
  const make = (augment = true) => images(records, { size: 40, augment });
  const model = fixturePath("architectures/resnet.torchscript.onnx");
  const [whole, plain, first, second] = [
    await open({ model }),
    await open({ model }),
    await open({ model }),
    await open({ model }, 2),
  ];
  const options = { epochs: 2, batchSize: 2 };
  const checkpoint = temporary();
  await whole.fit(make(), options);
  await plain.fit(make(false), options);
  await first.fit(make(), { ...options, checkpoint, onStep: ({ step, stop }) => step === 3 && stop() });
  await expect(second.fit(make(false), { ...options, checkpoint })).rejects.toThrow("other data");
  await second.fit(make(), { ...options, checkpoint });
  expect(await bitsOf(second)).toBe(await bitsOf(whole));
  expect(await bitsOf(plain)).not.toBe(await bitsOf(whole));
});

test.each<[unknown, object, RegExp]>([
  [new Blob([]), {}, /records\[1\]\.image is a file, which only a browser can decode/],
  ["cat.jpg", {}, /records\[1\]\.image must be a Blob.*"cat\.jpg"/],
  [pixels(2, 1, 2, 3), {}, /records\[1\]\.image has 3 bytes/],
  [picture, { size: undefined }, /options\.size/],
  [picture, { resize: "stretch", cropShare: 0.9 }, /cropShare needs/],
  [picture, { normalize: { mean: 127.5, std: 127.5 } }, /pixels run from 0 to 1/],
  [picture, { normalize: { mean: [0, 0], std: 1 } }, /mean must have a number for each of 3/],
  [picture, { augment: { rotate: 10 } }, /rotate is not an option/],
])("bad input %# is refused", (image, options, message) => {
  const make = () => images([{ image: picture }, { image: image as Pixels }], { size: 8, ...options });
  expect(make).toThrow(message);
  expect(make).toThrow(OntrainError);
});

test("some records may not lack a label", () => {
  expect(() => images([{ image: picture, label: "a" }, { image: picture }], { size: 8 })).toThrow(
    "records[1].label is missing",
  );
});
