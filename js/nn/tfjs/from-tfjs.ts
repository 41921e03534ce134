// Reads the files of a TensorFlow.js Layers model.
import { messageOf } from "../../errors.js";
import type { SourceRef } from "../../messages.js";
import { type Source, Sources } from "../../source.js";
import { beside, readTensors } from "../../storage/beside.js";
import { type FileDecoder, nameOfSource, SourceReader } from "../../storage/source-reader.js";
import { abortSignal, arrayOf, type Check, classOf, invalid, isRecord, oneOf, optional } from "../../util/check.js";
import { options, recordOf, withDefault } from "../../util/check.js";
import { join } from "../graph/protobuf.js";
import { writeModel } from "../write.js";
import { blaming, damaged, object, unsupported } from "./json.js";
import { IGNORABLE } from "./layers.js";
import { outputsOf } from "./topology.js";
import { checkManifest, SavedWeights } from "./weights.js";

/** The settings of {@link fromTfjs}. */
export interface TfjsOptions {
  /**
   * The weights' files, if they are not beside model.json: one, several in the order of its manifest, `File`s in any
   * order, or each by its path in the manifest.
   */
  weights?: Source | readonly Source[] | FileList | Readonly<Record<string, Source>>;
  /** Settings that ontrain would not apply in training, and may leave out. Predictions do not depend on them. */
  ignore?: readonly ("regularizers" | "constraints" | "recurrentDropout")[];
  /** Stops the loading. */
  signal?: AbortSignal;
}

type Shards = SourceRef[] | Record<string, SourceRef>;

function shardsCheck({ check }: Sources): Check<Shards> {
  return (value, name) => {
    if (isRecord(value)) return recordOf(check)(value, name);
    if (classOf(value) === "FileList") return arrayOf(check)(Array.from(value as FileList), name);
    return Array.isArray(value) ? arrayOf(check)(value, name) : [check(value, name)];
  };
}

/** The files that hold the bytes of `paths`, in order. */
async function locateShards(model: SourceRef, paths: string[], given: Shards | undefined): Promise<SourceRef[]> {
  if (Array.isArray(given)) {
    const named = paths.map((path) => given.find((file) => nameOfSource(file) === path.split("/").at(-1)));
    return named.every((file) => file !== undefined) ? named : given;
  }
  const unknown = Object.keys(given ?? {}).find((path) => !paths.includes(path));
  if (unknown !== undefined) throw invalid(`The model has no file "${unknown}". Its files are: ${paths.join(", ")}.`);
  const shards = [];
  for (const path of paths) {
    const shard = given && Object.hasOwn(given, path) ? given[path] : await beside(model, path, "weights");
    if (!shard) throw invalid(`The model's weights are in "${path}", and it has no folder. Give that file in weights.`);
    shards.push(shard);
  }
  return shards;
}

async function collect(read: (decoder: FileDecoder) => Promise<void>): Promise<Uint8Array> {
  const chunks: Uint8Array[] = [];
  await read({
    begin: () => undefined,
    write: (chunk) => void chunks.push(new Uint8Array(chunk)),
    finish: () => undefined,
  });
  return join(chunks);
}

function parse(bytes: Uint8Array, name: string): Record<string, unknown> {
  try {
    return object(JSON.parse(new TextDecoder().decode(bytes)), "It");
  } catch (error) {
    throw damaged(`${name} is not the model.json of TensorFlow.js: ${messageOf(error)}`);
  }
}

function define(json: Record<string, unknown>, ignore: readonly string[]) {
  const topology = object(json.modelTopology, "The file's modelTopology");
  if (json.format === "graph-model" || "node" in topology) {
    throw unsupported(
      "This is a graph model, of tf.loadGraphModel, and only Layers models can be read. " +
        "Convert the SavedModel that it came from with tf2onnx.",
    );
  }
  const groups = checkManifest(json.weightsManifest, "The file's weightsManifest");
  const entries = groups.flatMap(({ weights }) => weights);
  const shapes = new Map(entries.map(({ name, shape }) => [name, shape]));
  const isOwn = String(topology.keras_version).startsWith("tfjs-layers");
  const outputs = outputsOf(topology, { trainable: true, ignore, shapes, isOwn });
  return { outputs, entries, paths: groups.flatMap(({ paths }) => paths) };
}

/**
 * The bytes of a plain `.onnx` with the layers and weights of a TensorFlow.js Layers model, as `model.save`, Teachable
 * Machine and ml5 write it. A single input is called "input" and a single output "output". Several have their layers' names.
 *
 * @param source - The model.json.
 */
export function fromTfjs(source: Source, settings?: TfjsOptions): Promise<Uint8Array<ArrayBuffer>> {
  return Sources.use(async (sources) => {
    const model = sources.check(source, "source");
    const { weights, ignore, signal } = options({
      weights: optional(shardsCheck(sources)),
      ignore: withDefault(arrayOf(oneOf(...IGNORABLE)), []),
      signal: optional(abortSignal),
    })(settings, "options");
    const reader = new SourceReader({ pull: sources.pull, signal });
    const json = parse(await collect((decoder) => reader.read(model, decoder, "INVALID_MODEL")), nameOfSource(model));
    const { outputs, entries, paths } = blaming(damaged, () => define(json, ignore));
    const shards = await locateShards(model, paths, weights);
    const bytes = await collect(async (decoder) => {
      for (const shard of shards)
        await readTensors(reader, shard, weights ? undefined : model, decoder, "INVALID_MODEL");
    });
    const saved = new SavedWeights(entries, bytes);
    const written = blaming(damaged, () => writeModel(outputs, saved.take));
    saved.checkAllTaken();
    return written;
  });
}
