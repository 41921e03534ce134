import { drawingContext } from "../shared/dom.js";

/** A picture as it is kept: upright, and no larger than a backbone needs it. */
export interface Picture {
  label: string;
  jpeg: ArrayBuffer;
}

const [SHORTER_SIDE, LONGER_SIDE] = [384, 1024];
/** Pictures are compared at this size. */
const GLANCE = 16;

export function blobOf({ jpeg }: Pick<Picture, "jpeg">): Blob {
  return new Blob([jpeg], { type: "image/jpeg" });
}

export async function draw(source: ImageBitmapSource, side?: number): Promise<CanvasRenderingContext2D> {
  const bitmap = await createImageBitmap(source);
  const sides = [bitmap.width, bitmap.height];
  const scale = Math.min(1, SHORTER_SIDE / Math.min(...sides), LONGER_SIDE / Math.max(...sides));
  const [width = 1, height = 1] = sides.map((length) => side ?? Math.ceil(length * scale));
  const context = Object.assign(drawingContext(width, height), { fillStyle: "white" });
  context.imageSmoothingQuality = "high";
  context.fillRect(0, 0, width, height);
  context.drawImage(bitmap, 0, 0, width, height);
  bitmap.close();
  return context;
}

export async function jpegOf(source: ImageBitmapSource): Promise<ArrayBuffer> {
  const { canvas } = await draw(source);
  const blob = await new Promise<Blob | null>((resolve) => canvas.toBlob(resolve, "image/jpeg", 0.92));
  return blob!.arrayBuffer();
}

/** The difference that saving a picture again, or resizing it, stays under. Sketches differ little, so contrast counts. */
function allowanceFor(glance: Uint8ClampedArray): number {
  const colours = glance.filter((_, index) => index % 4 < 3);
  const mean = colours.reduce((sum, value) => sum + value, 0) / colours.length;
  const contrast = colours.reduce((sum, value) => sum + Math.abs(value - mean), 0);
  return Math.min(3 * colours.length, contrast / 3);
}

function differsByAtMost(allowance: number, a: Uint8ClampedArray, b: Uint8ClampedArray): boolean {
  return a.every((value, index) => (allowance -= Math.abs(value - b[index]!)) >= 0);
}

/** For each picture, the first that looks the same: itself, unless it is a copy, or the camera saw no change. */
export async function findOriginals(pictures: readonly Picture[], signal: AbortSignal): Promise<number[]> {
  const [glances, originals]: [Uint8ClampedArray[], number[]] = [[], []];
  for (const picture of pictures) {
    signal.throwIfAborted();
    const { data } = (await draw(blobOf(picture), GLANCE)).getImageData(0, 0, GLANCE, GLANCE);
    const allowance = allowanceFor(data);
    const twin = glances.findIndex((earlier) => differsByAtMost(allowance, earlier, data));
    originals.push(originals[twin] ?? glances.length);
    glances.push(data);
  }
  return originals;
}
