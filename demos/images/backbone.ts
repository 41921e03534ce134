// A backbone of the visitor's own, and how pictures must be prepared for it.
import { inspect } from "ontrain";
import type { ImageOptions } from "ontrain/data";
import { hasChannelsLast } from "../shared/channels.js";
import { find } from "../shared/dom.js";
import { onFiles } from "../shared/files.js";
import { quote } from "../shared/format.js";
import { Kept } from "../shared/kept.js";
import { act, onAction } from "../shared/page.js";
import { codeOf, Problem } from "../shared/problem.js";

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
  grayscale?: boolean;
  scaling?: keyof typeof SCALINGS;
}

export const DEFAULT_BACKBONE = "Xenova/resnet-18";
export const keptBackbone = new Kept<Backbone>("backbone");

const fields = { side: find("input", "side"), colours: find("select", "colours"), scaling: find("select", "scaling") };

function unfit(name: string, reason: string, cause?: unknown): Problem {
  return new Problem(`${quote(name)} does not work as a backbone: ${reason}.`, { cause });
}

/** What to tell the visitor, if a run has failed because of the model. */
export function blame({ name }: Backbone, error: unknown): unknown {
  const code = codeOf(error);
  if (code === "NOT_FOUND") return unfit(name, "its weights are in another file", error);
  const isItsFault = code === "INVALID_ARGUMENT" || code === "INVALID_MODEL";
  return isItsFault ? unfit(name, "it fails on pictures as they are set under “Backbone”", error) : error;
}

async function layoutOf({ name, bytes, grayscale = false }: Backbone) {
  const { inputs } = await inspect(bytes).catch((cause: unknown) =>
    Promise.reject(unfit(name, "it is no ONNX model", cause)),
  );
  const { name: input, dims, type } = inputs[0] ?? { name: "", dims: [] };
  const channelsLast = hasChannelsLast(dims);
  const [batch, channels, height, width] = channelsLast ? [dims[0], dims[3], dims[1], dims[2]] : dims;
  const isFree = typeof channels === "string";
  if (inputs.length !== 1 || dims.length !== 4 || !(isFree || channels === 1 || channels === 3)) {
    throw unfit(name, "it takes something other than pictures");
  }
  if (type !== "float32") throw unfit(name, `it takes pixels as ${type}, and this demo gives float32`);
  if (typeof batch === "number" && batch > 1) throw unfit(name, `it takes only ${batch} pictures at once, never one`);
  return {
    input,
    channelsLast,
    grayscale: isFree ? grayscale : channels === 1,
    height,
    width,
    takesAnyChannels: isFree,
  };
}

/** Without a backbone, those of the default one's `preprocessor_config.json`. */
export async function imageOptionsOf(backbone: Backbone | undefined): Promise<ImageOptions & { input: string }> {
  if (!backbone) return { input: "pixel_values", size: 224, cropShare: 0.875, resample: "bicubic" };
  const { input, channelsLast, grayscale, height, width } = await layoutOf(backbone);
  const sizeOf = (dim: unknown): number => (typeof dim === "number" ? dim : (backbone.side ?? 224));
  const normalize = SCALINGS[scalingOf(backbone, grayscale)];
  return { input, channelsLast, grayscale, size: { width: sizeOf(width), height: sizeOf(height) }, normalize };
}

function scalingOf({ scaling = "As for ImageNet" }: Backbone, grayscale: boolean): keyof typeof SCALINGS {
  return grayscale && scaling === "As for ImageNet" ? "0 to 1" : scaling;
}

async function show(backbone: Backbone | undefined): Promise<void> {
  find("div", "own").hidden = !backbone;
  find("p", "backbone").textContent = `${DEFAULT_BACKBONE}, from huggingface.co`;
  if (!backbone) return;
  const { height, width, grayscale, takesAnyChannels } = await layoutOf(backbone);
  const isFixed = typeof height === "number" && typeof width === "number";
  const size = isFixed ? `of ${width} × ${height}` : "whose size it leaves open";
  find("p", "backbone").textContent =
    `${backbone.name} takes ${takesAnyChannels ? "" : grayscale ? "grey " : "colour "}pictures ${size}. ` +
    "The file does not say how it was trained, so check these settings.";
  find("label", "side-field").hidden = isFixed;
  find("label", "colours-field").hidden = !takesAnyChannels;
  fields.colours.value = grayscale ? "Grey" : "Colour";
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
    const settings = {
      side: fields.side.valueAsNumber,
      grayscale: fields.colours.value === "Grey",
      scaling: fields.scaling.value as Backbone["scaling"],
    };
    if (fields.side.reportValidity()) act(() => keptBackbone.update((own) => own && { ...own, ...settings }));
  });
  keptBackbone.watch(async (backbone) => {
    await show(backbone);
    await changed();
  });
}
