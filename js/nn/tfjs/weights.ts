// Decodes the tensors that a `weightsManifest` lists.
import { checkDims } from "../../tensor.js";
import { arrayOf, finite, optional, text } from "../../util/check.js";
import { readFloat16 } from "../../util/float16.js";
import { countOf, show } from "../graph/dims.js";
import type { WeightSource } from "../write.js";
import { damaged, having, unsupported } from "./json.js";

const checkEntry = having({
  name: text,
  shape: checkDims,
  dtype: text,
  quantization: optional(having({ dtype: text, scale: optional(finite), min: optional(finite) })),
});

export const checkManifest = arrayOf(having({ paths: arrayOf(text), weights: arrayOf(checkEntry) }));

type Entry = ReturnType<typeof checkEntry>;

interface Encoding {
  bytes: number;
  read: (view: DataView, at: number) => number;
}

function encodingOf({ name, dtype, quantization }: Entry): Encoding {
  const { dtype: stored = dtype, scale, min } = quantization ?? {};
  if (dtype !== "float32" || !["float32", "float16", "uint8", "uint16"].includes(stored)) {
    throw unsupported(`The weight "${name}" is of type ${dtype === "float32" ? stored : dtype}.`);
  }
  if (stored === "float32") return { bytes: 4, read: (view, at) => view.getFloat32(at, true) };
  if (stored === "float16") return { bytes: 2, read: readFloat16 };
  if (scale === undefined || min === undefined) throw damaged(`The quantized weight "${name}" lacks its scale or min.`);
  if (stored === "uint8") return { bytes: 1, read: (view, at) => view.getUint8(at) * scale + min };
  return { bytes: 2, read: (view, at) => view.getUint16(at, true) * scale + min };
}

/** Keras may put a recurrent layer's cell into the names of its weights. */
const withoutCell = (name: string): string => name.replace(/\/(lstm|gru|simple_rnn)_cell(_\d+)?(?=\/)/, "");

/** The tensors of all the shards, which are given as one run of bytes. */
export class SavedWeights {
  readonly #unread = new Map<string, { shape: number[]; decode: () => Float32Array }>();

  constructor(entries: Entry[], bytes: Uint8Array) {
    const view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
    let end = 0;
    for (const entry of entries) {
      const [start, count, { bytes: size, read }] = [end, countOf(entry.shape) ?? 0, encodingOf(entry)];
      const decode = (): Float32Array => new Float32Array(count).map((_, at) => read(view, start + at * size));
      const name = withoutCell(entry.name);
      if (this.#unread.has(name)) throw damaged(`The weight "${name}" is listed twice.`);
      this.#unread.set(name, { shape: entry.shape, decode });
      end += count * size;
    }
    if (end !== bytes.length) {
      const problem = `The weights' files hold ${bytes.length} bytes, but the model lists ${end}.`;
      throw damaged(`${problem} A file is missing, cut short or another model's.`);
    }
  }

  readonly take: WeightSource = (name, { dims }) => {
    const saved = this.#unread.get(withoutCell(name));
    if (!saved) throw damaged(`The weight "${name}" is not among those that were saved.`);
    if (show(saved.shape) !== show(dims)) {
      throw damaged(`The weight "${name}" was saved as ${show(saved.shape)}, but its layer needs ${show(dims)}.`);
    }
    this.#unread.delete(withoutCell(name));
    return saved.decode();
  };

  /** A weight that no layer took would have changed what the model computes. */
  checkAllTaken(): void {
    const [name] = this.#unread.keys();
    if (name !== undefined) throw damaged(`The saved weight "${name}" belongs to no layer.`);
  }
}
