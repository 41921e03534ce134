// From every kind of picture to its pixels. The platform decodes, and turns a photo as its EXIF data says.
import { OntrainError } from "../errors.js";
import { classOf, integerFrom, invalid, mismatch } from "../util/check.js";

/** Decoded pixels, row by row, such as an `ImageData`. */
export interface Pixels {
  /** One byte for each channel: grey, RGB or RGBA. */
  readonly data: Uint8Array | Uint8ClampedArray;
  /** In pixels. */
  readonly width: number;
  /** In pixels. */
  readonly height: number;
}

/** What a canvas can draw. */
type Drawable = ImageBitmap | HTMLCanvasElement | OffscreenCanvas | HTMLImageElement | HTMLVideoElement | VideoFrame;

/** A file, or anything that has pixels. Node takes only {@link Pixels}. */
export type Picture = Blob | Pixels | Drawable;

/** Kinds that show something else from one moment to the next. */
const LIVE = ["HTMLCanvasElement", "OffscreenCanvas", "HTMLVideoElement"];
const DRAWABLE = [...LIVE, "ImageBitmap", "HTMLImageElement", "VideoFrame"];

const isBlob = (value: unknown): value is Blob => ["Blob", "File"].includes(classOf(value));
const isPixels = (picture: Picture): picture is Pixels => "data" in picture;
export const isLive = (picture: Picture): boolean => LIVE.includes(classOf(picture));

export function checkPicture(value: unknown, name: string): Picture {
  if (isBlob(value) && typeof createImageBitmap === "undefined") {
    throw new OntrainError(
      "UNSUPPORTED",
      `${name} is a file, which only a browser can decode. Decode it with a library such as sharp, and give its ` +
        "pixels as { data, width, height }.",
    );
  }
  if (isBlob(value) || DRAWABLE.includes(classOf(value))) return value as Picture;
  const { data, width, height } = (value ?? {}) as Partial<Pixels>;
  if (!data || !["Uint8Array", "Uint8ClampedArray"].includes(classOf(data))) {
    throw mismatch(name, "a Blob, an ImageBitmap, a canvas, a video, or bytes as { data, width, height }", value);
  }
  const count = integerFrom(1)(width, `${name}.width`) * integerFrom(1)(height, `${name}.height`);
  if ([1, 3, 4].includes(data.length / count)) return value as Pixels;
  throw invalid(
    `${name} has ${String(data.length)} bytes, which is not 1, 3 or 4 for each of its ${String(count)} pixels.`,
  );
}

/** So that a black drawing on a transparent ground can be seen. */
function onWhite(pixels: Pixels): Pixels {
  const { data, width, height } = pixels;
  let at = data.length === 4 * width * height ? 3 : Infinity;
  while (at < data.length && data[at] === 255) at += 4;
  if (at >= data.length) return pixels;
  const blended = new Uint8ClampedArray(data).map(
    (value, index) => 255 + ((value - 255) * (data[index | 3] ?? 0)) / 255,
  );
  return { data: blended, width, height };
}

/** On white too. */
function draw(source: Drawable, width: number, height: number): Pixels {
  const context = new OffscreenCanvas(width, height).getContext("2d", { willReadFrequently: true });
  if (!context) throw new RangeError("It is too large for a canvas.");
  context.fillStyle = "white";
  context.fillRect(0, 0, width, height);
  context.imageSmoothingQuality = "high";
  context.drawImage(source, 0, 0, width, height);
  return context.getImageData(0, 0, width, height);
}

export interface Decoded {
  pixels: Pixels;
  /** Those of the picture itself. */
  width: number;
  height: number;
}

/** A smaller one is quicker decoded whole. */
const LARGE_JPEG_BYTES = 400_000;

/**
 * A JPEG decodes many times faster at a fraction of its size. Undefined if that fails or is smaller than `least`, and in
 * browsers whose frames cannot carry a photo's rotation.
 */
async function decodeReduced(file: Blob, least: number): Promise<ImageBitmap | undefined> {
  if (file.type !== "image/jpeg" || file.size < LARGE_JPEG_BYTES) return undefined;
  if (typeof ImageDecoder === "undefined" || !("rotation" in VideoFrame.prototype)) {
    return undefined;
  }
  // The decoder takes the largest number of eighths that stays within this area.
  const side = Math.ceil(3 * least);
  const settings = { type: file.type, colorSpaceConversion: "none", desiredWidth: side, desiredHeight: side } as const;
  const decoder = new ImageDecoder({ data: await file.arrayBuffer(), ...settings });
  let frame: VideoFrame | undefined;
  try {
    frame = (await decoder.decode()).image;
    return Math.min(frame.displayWidth, frame.displayHeight) >= least ? await createImageBitmap(frame) : undefined;
  } catch {
    return undefined;
  } finally {
    frame?.close();
    decoder.close();
  }
}

/**
 * A large photo is shrunk by the platform, which is faster, to no fewer than `least` pixels on a side. Unless `isExact`,
 * its own size may be given only in proportion.
 */
export async function decode(picture: Picture, least: number, isExact: boolean): Promise<Decoded> {
  if (isPixels(picture)) return { pixels: onWhite(picture), width: picture.width, height: picture.height };
  const reduced = !isExact && isBlob(picture) ? await decodeReduced(picture, least) : undefined;
  // Python's libraries, which models were trained with, ignore colour profiles too.
  const bitmap = reduced ?? (await createImageBitmap(picture, { colorSpaceConversion: "none" }));
  try {
    const { width, height } = bitmap;
    const scale = Math.min(1, least / Math.min(width, height));
    return { pixels: draw(bitmap, Math.round(width * scale), Math.round(height * scale)), width, height };
  } finally {
    bitmap.close();
  }
}

const THUMBNAIL = 16;

/** What tells a picture from others without waiting, which rules out the bytes of a file. */
export function contentOf(picture: Picture): unknown[] {
  if (isPixels(picture)) return [picture.width, picture.data];
  if (isBlob(picture)) return [picture.size, (picture as Partial<File>).name];
  return [draw(picture, THUMBNAIL, THUMBNAIL).data];
}
