// Between images and tensors, with the arithmetic and defaults of onnxruntime-web.
import { classOf } from "../util/check.js";

/** The order of a tensor's channels. */
export type ImageFormat = "RGB" | "RGBA" | "BGR" | "RBG";

/** An element is `(pixel + bias) / mean`. Lists are in the order red, green, blue, alpha. */
export interface Normalization {
  /** 255 by default. */
  mean?: number | readonly number[];
  /** 0 by default. */
  bias?: number | readonly number[];
}

/** The options of `Tensor.fromImage`. */
export interface FromImageOptions {
  /** By default `"RGBA"` for an image element, and else `"RGB"`. */
  tensorFormat?: ImageFormat;
  /** The order of the axes: `"NCHW"` by default. */
  tensorLayout?: "NCHW" | "NHWC";
  /** With `resizedHeight`, crops or pads the image from its top left corner. It is not scaled. */
  resizedWidth?: number;
  /** See `resizedWidth`. */
  resizedHeight?: number;
  /** Ignored: the tensor is float32. */
  dataType?: "float32" | "uint8";
  /** How pixels and elements relate. */
  norm?: Normalization;
}

/** The options of `toImageData` and `toDataURL`. */
export interface ToImageOptions {
  /** `"RGB"` by default. */
  format?: ImageFormat;
  /** The order of the axes: `"NCHW"` by default. */
  tensorLayout?: "NCHW" | "NHWC";
  /** How pixels and elements relate. */
  norm?: Normalization;
}

/** An image, or its URL. */
export type ImageSource = ImageData | HTMLImageElement | ImageBitmap | string;

const RGBA = "RGBA";

/** Visits each element of a tensor with its place in RGBA pixels. */
function forEachElement(
  pixelCount: number,
  { format = "RGB", tensorLayout, norm }: ToImageOptions,
  visit: (element: number, pixel: number, mean: number, bias: number) => void,
): void {
  for (let plane = 0; plane < format.length; plane++) {
    const color = RGBA.indexOf(format.charAt(plane));
    const pick = (value: Normalization["mean"]): number | undefined =>
      typeof value === "object" ? value[color] : value;
    const [mean, bias] = [pick(norm?.mean) ?? 255, pick(norm?.bias) ?? 0];
    for (let at = 0; at < pixelCount; at++) {
      const element = tensorLayout === "NHWC" ? at * format.length + plane : plane * pixelCount + at;
      visit(element, at * RGBA.length + color, mean, bias);
    }
  }
}

async function pixelsOf(source: ImageSource, { resizedWidth, resizedHeight }: FromImageOptions): Promise<ImageData> {
  let image = source;
  if (typeof image === "string") {
    const response = await fetch(image);
    if (!response.ok) throw new Error(`The image ${image} could not be fetched: status ${String(response.status)}.`);
    image = await createImageBitmap(await response.blob());
  }
  const resized = resizedWidth !== undefined && resizedHeight !== undefined;
  if ("data" in image && !resized) return image;
  const [width, height] = resized ? [resizedWidth, resizedHeight] : [image.width, image.height];
  const context = new OffscreenCanvas(width, height).getContext("2d");
  if (!context) throw new Error("There is no 2D canvas to read the image with.");
  if ("data" in image) context.putImageData(image, 0, 0);
  else context.drawImage(image, 0, 0);
  return context.getImageData(0, 0, width, height);
}

export async function readImage(
  source: ImageSource,
  options: FromImageOptions,
): Promise<{ data: Float32Array; dims: number[] }> {
  const { data: pixels, width, height } = await pixelsOf(source, options);
  const format = options.tensorFormat ?? (classOf(source) === "HTMLImageElement" ? "RGBA" : "RGB");
  const data = new Float32Array(format.length * height * width);
  forEachElement(height * width, { ...options, format }, (element, pixel, mean, bias) => {
    data[element] = (Number(pixels[pixel]) + bias) / mean;
  });
  const dims = options.tensorLayout === "NHWC" ? [1, height, width, format.length] : [1, format.length, height, width];
  return { data, dims };
}

export function toImageData(data: ArrayLike<unknown>, dims: readonly number[], options: ToImageOptions): ImageData {
  const [height = 0, width = 0] = dims.slice(options.tensorLayout === "NHWC" ? 1 : 2);
  const format = options.format ?? "RGB";
  if (dims.length !== 4 || data.length < format.length * height * width) {
    throw new Error(`A tensor of dims [${dims.join(", ")}] is not an ${format} image.`);
  }
  const image = new ImageData(width, height);
  image.data.fill(255);
  forEachElement(height * width, options, (element, pixel, mean, bias) => {
    image.data[pixel] = (Number(data[element]) - bias) * mean;
  });
  return image;
}

export function toDataUrl(image: ImageData): string {
  const canvas = Object.assign(document.createElement("canvas"), { width: image.width, height: image.height });
  canvas.getContext("2d")?.putImageData(image, 0, 0);
  return canvas.toDataURL();
}
