// Walks the fields of an ONNX file, and skips its tensors' bytes.

/** What a model's file says beside its graph. */
export interface Outline {
  /** The least size of each file of external data, by its location. */
  externalBytes: Map<string, number>;
  metadata: Map<string, string>;
}

type Kind = "model" | "function" | "graph" | "node" | "attribute" | "tensor" | "entry";

/** The fields that lead to tensors and to metadata, by their numbers in onnx.proto. */
const NESTED: Record<Kind, Record<number, Kind>> = {
  model: { 7: "graph", 14: "entry", 25: "function" },
  function: { 7: "node" },
  graph: { 1: "node", 5: "tensor" },
  node: { 5: "attribute" },
  attribute: { 5: "tensor", 6: "graph", 10: "tensor", 11: "graph" },
  tensor: { 13: "entry" },
  entry: {},
};
const [GRAPH, OPSET] = [7, 8];
const [VARINT, FIXED64, BYTES, FIXED32] = [0, 1, 2, 5];
const LONGEST_VARINT = 10;

/** Undefined unless the file is a whole model: every field ends within its message, and the last that it needs is there. */
export function outlineOf(file: Uint8Array): Outline | undefined {
  let at = 0;
  // One that does not end leads past all ends.
  const varint = (): number => {
    const bytes = file.subarray(at, at + LONGEST_VARINT);
    const length = bytes.findIndex((byte) => byte < 128) + 1;
    at += length || Infinity;
    return bytes.subarray(0, length).reduceRight((value, byte) => value * 128 + (byte & 127), 0);
  };
  const decoder = new TextDecoder();
  const begin = (kind: Kind, end: number) => ({
    kind,
    end,
    texts: new Map<number, string>(),
    entries: new Map<string, string>(),
  });
  const model = begin("model", file.length);
  const externalBytes = new Map<string, number>();
  const open = [model];
  for (let message = open.at(-1); message; message = open.at(-1)) {
    const { kind, end, texts, entries } = message;
    if (at === end) {
      open.pop();
      if (kind === "entry") open.at(-1)?.entries.set(texts.get(1) ?? "", texts.get(2) ?? "");
      const location = kind === "tensor" ? entries.get("location") : undefined;
      if (location === undefined) continue;
      const size = Number(entries.get("offset") ?? 0) + Number(entries.get("length") ?? 0);
      externalBytes.set(location, Math.max(size || 0, externalBytes.get(location) ?? 0));
      continue;
    }
    const tag = varint();
    const [field, type] = [tag >>> 3, tag & 7];
    const number = type === VARINT || type === BYTES ? varint() : 0;
    const length = { [VARINT]: 0, [FIXED64]: 8, [BYTES]: number, [FIXED32]: 4 }[type];
    if (field === 0 || length === undefined || at + length > end) return undefined;
    texts.set(field, kind === "entry" ? decoder.decode(file.subarray(at, at + length)) : "");
    const nested = type === BYTES && NESTED[kind][field];
    if (nested) open.push(begin(nested, at + length));
    else at += length;
  }
  return model.texts.has(GRAPH) && model.texts.has(OPSET) ? { externalBytes, metadata: model.entries } : undefined;
}
