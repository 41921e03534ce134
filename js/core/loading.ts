// Reads models and checkpoints, with their external data.
import type { CustomOpRef } from "../custom/load.js";
import { hasCode, OntrainError } from "../errors.js";
import type { LoadedCheckpoint, ModelRef, SourceRef } from "../messages.js";
import { beside, readTensors, withSuffix } from "../storage/beside.js";
import { type FileDecoder, nameOfSource, type SourceReader } from "../storage/source-reader.js";
import { Hash } from "../util/hash.js";
import {
  type CheckpointContents,
  type NativeModelReader,
  type NativeModule,
  type NativeState,
  using,
} from "./native.js";

export interface ModelRequest {
  model: ModelRef;
  externalData: Record<string, SourceRef> | undefined;
  customOps: CustomOpRef[] | undefined;
}

type FileRequest = ModelRequest & { model: SourceRef };

function givenExternalData({ externalData = {} }: ModelRequest, location: string): SourceRef | undefined {
  const plain = (path: string): string => path.replace(/^\.\//, "");
  return Object.entries(externalData).find(([key]) => plain(key) === plain(location))?.[1];
}

async function readExternalData(
  reader: SourceReader,
  model: NativeModelReader,
  request: FileRequest,
  location: string,
): Promise<void> {
  const name = JSON.stringify(location);
  const missing = (reason: string): Error =>
    new OntrainError(
      "NOT_FOUND",
      `The model's external data ${name} is missing. ${reason} Pass it as externalData: { ${name}: source }.`,
    );
  try {
    const given = givenExternalData(request, location);
    const source = given ?? (await beside(request.model, location));
    model.selectExternal(location);
    if (source) {
      await readTensors(reader, source, given ? undefined : request.model, model, "INVALID_MODEL");
      return;
    }
  } catch (error) {
    throw hasCode(error, "NOT_FOUND") ? missing(error.message) : error;
  }
  throw missing("Only a model given by URL or path has a folder to look in.");
}

/** With `"given"`, reads only the external data that the caller passed. */
export async function readModel(
  module: NativeModule,
  reader: SourceReader,
  model: NativeModelReader,
  request: ModelRequest,
  externalData: "all" | "given",
): Promise<void> {
  const readFile = async (into: NativeModelReader, source: SourceRef): Promise<void> => {
    await reader.read(source, into, "INVALID_MODEL");
    for (const location of into.externalLocations()) {
      if (externalData === "all" || givenExternalData(request, location)) {
        await readExternalData(reader, into, { ...request, model: source }, location);
      }
    }
  };
  const files = request.model;
  if (files.kind !== "pair") return readFile(model, files);
  await readFile(model, files.encoder);
  await using(module.ModelReader.create(), async (decoder) => {
    await readFile(decoder, files.decoder);
    model.joinDecoder(decoder);
  });
}

/** ONNX Runtime keeps the tensors of a very large checkpoint in a file of its name with ".data" added. */
async function readSideFile(reader: SourceReader, checkpoint: FileDecoder, source: SourceRef): Promise<void> {
  const missing = (reason: string): Error =>
    new OntrainError(
      "INVALID_CHECKPOINT",
      `${nameOfSource(source)} keeps its tensors in a ".data" file beside it. ${reason}`,
    );
  const side = withSuffix(source, ".data");
  if (!side) throw missing("Load it by its URL or path.");
  await readTensors(reader, side, source, checkpoint, "INVALID_CHECKPOINT").catch((error: unknown) => {
    throw hasCode(error, "NOT_FOUND") ? missing(error.message) : error;
  });
}

export function readState(
  module: NativeModule,
  reader: SourceReader,
  source: SourceRef,
  contents: CheckpointContents = "all",
): Promise<{ state: NativeState; loaded: LoadedCheckpoint }> {
  return using(module.CheckpointReader.create(contents), async (checkpoint) => {
    const hash = new Hash();
    const hashing: FileDecoder = {
      begin: checkpoint.begin.bind(checkpoint),
      finish: checkpoint.finish.bind(checkpoint),
      write(chunk) {
        hash.update(chunk);
        checkpoint.write(chunk);
      },
    };
    await reader.read(source, hashing, "INVALID_CHECKPOINT");
    if (checkpoint.needsExternalData()) await readSideFile(reader, hashing, source);
    const state = checkpoint.toState();
    return { state, loaded: { digest: hash.digest(), run: state.progress() } };
  });
}
