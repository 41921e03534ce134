import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { gunzipSync } from "node:zlib";
import type { Page } from "playwright-core";
import { onTestFinished } from "vitest";
import { CLASSES, SIDE } from "../../../demos/fashion/data.js";

/** Writes some of the demos' Fashion-MNIST pictures as PNG files, in a folder for each class. The page encodes them. */
export async function writeFashionFolders(page: Page, classes: string[], count: number): Promise<string> {
  const folder = mkdtempSync(join(tmpdir(), "ontrain-pictures-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const bytes = gunzipSync(readFileSync("demos/fashion/test.bin"));
  const area = SIDE * SIDE;
  const labels = [...bytes.subarray(0, bytes.length / (1 + area))];
  for (const name of classes) {
    const starts = labels.flatMap((label, index) => (CLASSES[label] === name ? [labels.length + index * area] : []));
    const files = await page.evaluate(
      ([pictures, side]) =>
        pictures.map((pixels) => {
          const canvas = Object.assign(document.createElement("canvas"), { width: side, height: side });
          const colors = Uint8ClampedArray.from(pixels.flatMap((value) => [value, value, value, 255]));
          canvas.getContext("2d")!.putImageData(new ImageData(colors, side), 0, 0);
          return canvas.toDataURL().split(",")[1]!;
        }),
      [starts.slice(0, count).map((start) => Array.from(bytes.subarray(start, start + area))), SIDE] as const,
    );
    mkdirSync(join(folder, name));
    files.forEach((png, index) => writeFileSync(join(folder, name, `${index}.png`), png, "base64"));
  }
  return folder;
}
