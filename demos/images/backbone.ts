// A backbone of the visitor's own, and how pictures must be prepared for it.
import { inspect, type ValueInfo } from "ontrain";
import type { ImageOptions } from "ontrain/data";
import { find } from "../shared/dom.js";
import { onFiles } from "../shared/files.js";
import { quote } from "../shared/format.js";
import { Kept } from "../shared/kept.js";
import { act, onAction } from "../shared/page.js";
import { Problem } from "../shared/problem.js";

const SCALINGS = {
  "As for ImageNet": "imagenet",
  "0 to 1": false,
  "−1 to 1": { mean: 0.5, std: 0.5 },
  "0 to 255": { mean: 0, std: 1 / 255 },
} as const;

export interface Backbone {
  name: string;
  bytes: ArrayBuffer;
  /** For axes that the model leaves free. */
  side?: number;
  scaling?: keyof typeof SCALINGS;
}

export const DEFAULT_BACKBONE = "Xenova/resnet-18";
export const keptBackbone = new Kept<Backbone>("backbone");

const fields = { side: find("input", "side"), scaling: find("select", "scaling") };

export function unfit(name: string, cause?: unknown): Problem {
  const advice = "It must be one whole .onnx file that takes pictures. “Check my model” says more about it.";
  return new Problem(`${quote(name)} does not work as a backbone. ${advice}`, { cause });
}

/** The model's input, as `[batch, channels, height, width]` whatever its own order. */
async function layoutOf({ name, bytes }: Backbone) {
  const { inputs } = await inspect(bytes).catch((cause: unknown) => Promise.reject(unfit(name, cause)));
  const [{ name: input, dims, type }] = inputs as [ValueInfo];
  const isChannels = (dim: unknown): boolean => dim === 1 || dim === 3;
  const channelsLast = isChannels(dims[3]) && !isChannels(dims[1]);
  const [, channels, height, width] = channelsLast ? [dims[0], dims[3], dims[1], dims[2]] : dims;
  const takesPictures =
    dims.length === 4 && type === "float32" && (isChannels(channels) || typeof channels === "string");
  if (inputs.length !== 1 || !takesPictures) throw unfit(name);
  return { input, channelsLast, grayscale: channels === 1, height, width };
}

/** Without a backbone, those of the default one's `preprocessor_config.json`. */
export async function imageOptionsOf(backbone: Backbone | undefined): Promise<ImageOptions & { input: string }> {
  if (!backbone) return { input: "pixel_values", size: 224, cropShare: 0.875, resample: "bicubic" };
  const { height, width, ...layout } = await layoutOf(backbone);
  const sizeOf = (dim: unknown): number => (typeof dim === "number" ? dim : (backbone.side ?? 224));
  const normalize = SCALINGS[scalingOf(backbone, layout.grayscale)];
  return { ...layout, size: { width: sizeOf(width), height: sizeOf(height) }, normalize };
}

function scalingOf({ scaling = "As for ImageNet" }: Backbone, grayscale: boolean): keyof typeof SCALINGS {
  return grayscale && scaling === "As for ImageNet" ? "0 to 1" : scaling;
}

async function show(backbone: Backbone | undefined): Promise<void> {
  find("div", "own").hidden = !backbone;
  find("p", "backbone").textContent = `${DEFAULT_BACKBONE}, from huggingface.co`;
  if (!backbone) return;
  const { height, width, grayscale } = await layoutOf(backbone);
  const isFixed = typeof height === "number" && typeof width === "number";
  const size = isFixed ? `of ${width} × ${height}` : "of any size";
  find("p", "backbone").textContent =
    `${backbone.name} takes ${grayscale ? "grey" : "colour"} pictures ${size}. ` +
    "The file does not say how it was trained, so check these settings.";
  find("label", "side-field").hidden = isFixed;
  [fields.side.value, fields.scaling.value] = [String(backbone.side ?? 224), scalingOf(backbone, grayscale)];
}

export function pickBackbone(changed: () => unknown): void {
  onFiles(find("input", "model"), async ([{ file }]) => {
    const backbone = { name: file.name, bytes: await file.arrayBuffer() };
    await layoutOf(backbone);
    await keptBackbone.set(backbone);
  });
  onAction(find("button", "reset"), () => keptBackbone.set(undefined));
  fields.scaling.append(...Object.keys(SCALINGS).map((name) => new Option(name)));
  find("div", "own").addEventListener("change", () => {
    const settings = { side: fields.side.valueAsNumber, scaling: fields.scaling.value as Backbone["scaling"] };
    if (fields.side.reportValidity()) act(() => keptBackbone.update((own) => own && { ...own, ...settings }));
  });
  keptBackbone.watch(async (backbone) => {
    await show(backbone);
    await changed();
  });
}
