import { tensor, type Tensor, type ValueInfo } from "ontrain";
import { drawingContext } from "../shared/dom.js";

/** A picture as it is kept: its central square, as a small JPEG. */
export interface Picture {
  label: string;
  jpeg: ArrayBuffer;
}

const KEPT_SIDE = 224;
/** For a backbone that takes any size. */
const DEFAULT_SIDE = 128;
// What backbones trained on ImageNet expect.
const MEAN = [0.485, 0.456, 0.406];
const DEVIATION = [0.229, 0.224, 0.225];

async function centralSquare(source: ImageBitmapSource, side: number): Promise<CanvasRenderingContext2D> {
  const bitmap = await createImageBitmap(source);
  const crop = Math.min(bitmap.width, bitmap.height);
  const context = drawingContext(side, side);
  context.fillStyle = "white";
  context.fillRect(0, 0, side, side);
  context.imageSmoothingQuality = "high";
  context.drawImage(bitmap, (bitmap.width - crop) / 2, (bitmap.height - crop) / 2, crop, crop, 0, 0, side, side);
  bitmap.close();
  return context;
}

export async function pictureFrom(source: ImageBitmapSource, label: string): Promise<Picture> {
  const { canvas } = await centralSquare(source, KEPT_SIDE);
  const blob = await new Promise<Blob | null>((resolve) => canvas.toBlob(resolve, "image/jpeg", 0.92));
  if (!blob) throw new Error("The picture could not be stored.");
  return { label, jpeg: await blob.arrayBuffer() };
}

export function draw({ jpeg }: Picture, side: number): Promise<CanvasRenderingContext2D> {
  return centralSquare(new Blob([jpeg]), side);
}

/** The pictures in the size and layout of a model's input. */
export async function toTensor(pictures: readonly Picture[], { name, dims }: ValueInfo): Promise<Tensor> {
  const channelsLast = dims[3] === 3;
  if (dims.length !== 4 || (!channelsLast && typeof dims[1] === "number" && dims[1] !== 3)) {
    throw new Error(`This model does not take colour pictures: its input “${name}” is [${dims.join(", ")}].`);
  }
  const side = typeof dims[2] === "number" ? dims[2] : DEFAULT_SIDE;
  const area = side * side;
  const values = new Float32Array(pictures.length * 3 * area);
  for (const [index, picture] of pictures.entries()) {
    const { data } = (await draw(picture, side)).getImageData(0, 0, side, side);
    for (const [channel, mean] of MEAN.entries()) {
      for (let pixel = 0; pixel < area; pixel++) {
        const place = 3 * area * index + (channelsLast ? 3 * pixel + channel : area * channel + pixel);
        values[place] = ((data[4 * pixel + channel] ?? 0) / 255 - mean) / (DEVIATION[channel] ?? 1);
      }
    }
  }
  return tensor(values, [pictures.length, ...(channelsLast ? [side, side, 3] : [3, side, side])]);
}
