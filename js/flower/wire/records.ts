// A message's content, to and from a tree of objects.
import { OntrainError } from "../../errors.js";
import type { Tensor } from "../../tensor.js";
import { mapConcurrently } from "../async.js";
import { type Bytes, concat, jsonOf, utf8 } from "./bytes.js";
import { maxNpyBytes, readNpy, writeNpy } from "./npy.js";
import { type FlowerObject, makeObject, openObject, readNames, writeNames } from "./objects.js";
import { malformed } from "./protobuf.js";
import { type ObjectTree, record } from "./schema.js";

/** One setting, or one item of a setting that is a list. */
export type ConfigValue = number | boolean | string | Uint8Array;

/** The settings that the server sends with a message, such as `server-round`. */
export type Config = Record<string, ConfigValue | ConfigValue[]>;

/** Tensors by name, in the server's order, since some strategies pair them by position. */
export type Arrays = Map<string, Tensor>;

export interface Instruction {
  arrays: Arrays;
  config: Config;
}

export interface Content {
  arrays?: Arrays;
  metrics?: Record<string, number>;
}

/** Fetches an object, or gives nothing if it has more than `limit` bytes. */
export type Pull = (id: string, limit: number) => Promise<Bytes | undefined>;

const CHUNK_BYTES = 5 << 20;
const MAX_RECORD_BYTES = 4 << 20;
const MAX_RECORDS = 16;

async function pullRecord(pull: Pull, id = ""): ReturnType<typeof openObject> {
  const content = await pull(id, MAX_RECORD_BYTES);
  if (!content) throw malformed(`a record of more than ${MAX_RECORD_BYTES} bytes`);
  return openObject(id, content);
}

function readConfig(body: Bytes): [string, Config[string]][] {
  const plain = (value: ConfigValue | bigint): ConfigValue => (typeof value === "bigint" ? Number(value) : value);
  return (record.decode(body).items ?? []).flatMap(({ key = "", value = {} }) =>
    Object.values(value).map((given): [string, Config[string]] => [
      key,
      typeof given !== "object" || given instanceof Uint8Array ? plain(given) : (given.list ?? []).map(plain),
    ]),
  );
}

/** Equal chunks are one child, so only the array's own object knows their order. One chunk saves that call. */
async function chunksOf(pull: Pull, { id, children = [] }: ObjectTree): Promise<ObjectTree[]> {
  if (children.length === 1) return children;
  const positions = jsonOf((await pullRecord(pull, id)).body)?.arraychunk_ids;
  if (!Array.isArray(positions)) throw malformed("an array without chunks");
  return positions.map((position) => children[Number(position)] ?? {});
}

async function pullArray(pull: Pull, tree: ObjectTree, name: string, dims: readonly number[]): Promise<Tensor> {
  const pieces = [];
  let room = maxNpyBytes(dims);
  for (const { id = "" } of await chunksOf(pull, tree)) {
    const content = await pull(id, room);
    if (!content) {
      throw new OntrainError(
        "INVALID_MODEL",
        `The server's "${name}" is too large for the shape [${dims.join(", ")}] that the session takes.`,
      );
    }
    pieces.push((await openObject(id, content)).body);
    room -= content.length;
  }
  return readNpy(concat(pieces), name, dims);
}

function requireSameNames(sent: Map<string, unknown>, own: Arrays): void {
  const unknown = [...sent.keys()].find((name) => !own.has(name));
  const missing = [...own.keys()].find((name) => !sent.has(name));
  if (unknown === undefined && missing === undefined) return;
  const problem =
    unknown === undefined
      ? `lack "${missing}"`
      : `include "${unknown.slice(0, 200)}", which the session does not train`;
  throw new OntrainError(
    "INVALID_MODEL",
    `The server's arrays ${problem}. They must be those of getWeights(): give every node the same model and options.`,
  );
}

/** Reads the arrays and settings under a message. No array is fetched unless `own` has its name, nor beyond that one's size. */
export async function readInstruction(pull: Pull, message: ObjectTree, own: Arrays): Promise<Instruction> {
  const [{ id, children: trees = [] } = {}] = message.children ?? [];
  if (readNames((await pullRecord(pull, id)).body).has("secaggplus_configs")) {
    throw new OntrainError("UNSUPPORTED", "The server asks for SecAgg+, which this node does not speak.");
  }
  if (trees.length > MAX_RECORDS) throw malformed(`more than ${MAX_RECORDS} records`);
  const records = await mapConcurrently(trees, async (tree) => ({ ...tree, ...(await pullRecord(pull, tree.id)) }));
  const [weights, ...more] = records.filter(({ kind }) => kind === "ArrayRecord");
  if (!weights || more.length > 0)
    throw new OntrainError("UNSUPPORTED", "A message to train or evaluate must have exactly one ArrayRecord.");

  const ids = readNames(weights.body);
  requireSameNames(ids, own);
  const byId = new Map(weights.children?.map((tree) => [tree.id, tree]));
  const arrays = await mapConcurrently([...ids], async ([name, arrayId]) => {
    return [name, await pullArray(pull, byId.get(arrayId) ?? {}, name, own.get(name)?.dims ?? [])] as const;
  });
  const settings = records.flatMap(({ kind, body }) => (kind === "ConfigRecord" ? readConfig(body) : []));
  return { arrays: new Map(arrays), config: Object.fromEntries(settings) };
}

async function writeArray(tensor: Tensor): Promise<FlowerObject> {
  const file = writeNpy(tensor);
  const chunks: FlowerObject[] = [];
  for (let at = 0; at < file.length; at += CHUNK_BYTES) {
    chunks.push(await makeObject("ArrayChunk", file.subarray(at, at + CHUNK_BYTES)));
  }
  const distinct = [...new Set(chunks.map(({ id }) => id))];
  const positions = chunks.map(({ id }) => distinct.indexOf(id));
  const description = { dtype: "float32", shape: tensor.dims, stype: "numpy.ndarray", arraychunk_ids: positions };
  return makeObject("Array", utf8(JSON.stringify(description)), chunks);
}

function writeNamed(kind: string, children: [string, FlowerObject][]): Promise<FlowerObject> {
  return makeObject(
    kind,
    writeNames(children),
    children.map(([, child]) => child),
  );
}

export async function writeContent({ arrays, metrics }: Content): Promise<FlowerObject> {
  const records: [string, FlowerObject][] = [];
  if (arrays) {
    const named = await mapConcurrently([...arrays], async ([name, tensor]): Promise<[string, FlowerObject]> => [
      name,
      await writeArray(tensor),
    ]);
    records.push(["arrays", await writeNamed("ArrayRecord", named)]);
  }
  if (metrics) {
    const items = Object.entries(metrics).map(([key, number]) => ({
      key,
      value: key === "num-examples" ? { sint64: number } : { double: number },
    }));
    records.push(["metrics", await makeObject("MetricRecord", record.encode({ items }))]);
  }
  return writeNamed("RecordDict", records);
}
