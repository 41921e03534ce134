import { files } from "#files";

import { hasCode, OntrainError } from "../errors.js";
import type { LoadProgress } from "../messages.js";
import { abortSignal, callback, classOf, isRecord, mismatch, optional } from "../util/check.js";
import { options as optionsOf, satisfying, withDefault } from "../util/check.js";
import { checkDtype, type Dtype, modelPath } from "./dtypes.js";
import { outlineOf } from "./outline.js";
import { type Address, type Bytes, checkId, Repository, responseOf, staysInside } from "./repository.js";

/** Follows and stops the downloads of one call. */
export interface DownloadOptions {
  /** Called as files come in. Those in the cache do not count. */
  onProgress?: (progress: LoadProgress) => void;
  /** Stops the download; the call then rejects with the signal's reason. */
  signal?: AbortSignal;
}

/** What {@link pretrained} takes. */
export interface PretrainedOptions extends DownloadOptions {
  /** Which of the model's files to take. By default `"fp32"`. Quantized weights do not train, but take LoRA. */
  dtype?: Dtype;
  /** A branch, a tag or a commit. By default `"main"`. The cache does not notice that a branch has moved. */
  revision?: string;
  /** Any server that has `ID/resolve/REVISION/FILE`. By default `https://huggingface.co`. */
  host?: string | URL;
}

/** A model of the hub. It serves any number of sessions. */
export interface Pretrained {
  /** For `TrainingSession.create`. */
  readonly model: Uint8Array<ArrayBuffer> | Record<"encoder" | "decoder", Uint8Array<ArrayBuffer>>;
  /** For `TrainingSession.create`. Empty if the model has none. */
  readonly externalData: Record<string, Uint8Array<ArrayBuffer>>;
  /** What its `config.json` holds. */
  readonly config: Record<string, ReturnType<JSON["parse"]>>;
  /** The precision of `model`. */
  readonly dtype: Dtype;
  /** Another of its files, such as `tokenizer.json`. Rejects with `NOT_FOUND` if there is none. */
  readonly file: (name: string, options?: DownloadOptions) => Promise<Response>;
}

const DOWNLOAD_OPTIONS = { onProgress: optional(callback<[LoadProgress]>()), signal: optional(abortSignal) };
const checkPath = satisfying('a path in the repository, such as "tokenizer.json"', staysInside);
const checkOptions = optionsOf({
  dtype: checkDtype,
  revision: withDefault(satisfying("a branch, a tag or a commit", staysInside), "main"),
  host: withDefault(checkHost, "https://huggingface.co"),
  ...DOWNLOAD_OPTIONS,
});

function checkHost(value: unknown, name: string): string {
  const place = typeof value === "string" || classOf(value) === "URL" ? files.locate(String(value)) : undefined;
  if (place?.kind !== "url" || !/^https?:[^?#]*$/.test(place.url))
    throw mismatch(name, "an HTTP URL without a query", value);
  return place.url.replace(/\/+$/, "");
}

function parsed(file: Bytes): unknown {
  try {
    return JSON.parse(new TextDecoder().decode(file));
  } catch {
    return undefined;
  }
}

/** JSON and ONNX show whether they are whole. For other files, the transfer must tell. */
function ifWhole(path: string, file: Bytes): Bytes | undefined {
  const contents = path.endsWith(".json") ? parsed(file) : path.endsWith(".onnx") ? outlineOf(file) : file;
  return contents === undefined ? undefined : file;
}

/** Made apart from the model, so that whoever keeps this function does not keep those bytes. */
function otherFiles(address: Address): Pretrained["file"] {
  return async (name, options) => {
    const path = checkPath(name, "name");
    const repository = new Repository(address, optionsOf(DOWNLOAD_OPTIONS)(options, "options"));
    return responseOf(await repository.read(path, (file) => ifWhole(path, file)));
  };
}

/** The first of these models that the repository has, if any. Adds the files that it refers to to `externalData`. */
async function readModel(
  repository: Repository,
  paths: string[],
  externalData: Map<string, Bytes>,
): Promise<Bytes | undefined> {
  for (const path of paths) {
    const found = await repository
      .read(path, (file) => {
        const outline = outlineOf(file);
        return outline && { file, ...outline };
      })
      .catch((error: unknown) => {
        if (!hasCode(error, "NOT_FOUND")) throw error;
      });
    if (!found) continue;
    for (const [location, bytes] of found.externalBytes) {
      if (!staysInside(location)) {
        const message = `The external data location ${JSON.stringify(location)} leads out of the folder of ${path}.`;
        throw new OntrainError("INVALID_MODEL", message);
      }
      const data = await repository.read(`onnx/${location}`, (file) => (file.length >= bytes ? file : undefined));
      externalData.set(location, data);
    }
    return found.file;
  }
  return undefined;
}

/**
 * Downloads an ONNX model from Hugging Face's hub, where it lies as transformers.js expects it. A browser's cache keeps
 * each file once it has proved whole.
 *
 * @throws `NOT_FOUND` if there is no such model, revision or dtype, and `STORAGE` if the model is gated, or a
 * download is cut, stalls or is a web page.
 * @example
 * const base = await pretrained("Xenova/all-MiniLM-L6-v2");
 * const session = await TrainingSession.create({ model: base.model, externalData: base.externalData });
 */
export async function pretrained(id: string, options?: PretrainedOptions): Promise<Pretrained> {
  checkId(id, "id");
  const { dtype, revision, host, ...hooks } = checkOptions(options, "options");
  const repository = new Repository({ host, id, revision }, hooks);
  const config = await repository.read("config.json", (file) => {
    const contents = parsed(file);
    return isRecord(contents) ? contents : undefined;
  });

  const externalData = new Map<string, Bytes>();
  const sought: string[] = [];
  const find = (...stems: string[]): Promise<Bytes | undefined> => {
    const paths = stems.map((stem) => modelPath(stem, dtype));
    sought.push(...paths);
    return readModel(repository, paths, externalData);
  };
  // BART as a classifier is an encoder-decoder in one file, and older exports of a decoder have the longer name.
  const encoder = config.is_encoder_decoder ? await find("encoder_model") : undefined;
  if (encoder) sought.length = 0;
  const main = await (encoder
    ? find("decoder_model_merged", "decoder_model")
    : find("model", ...(config.is_encoder_decoder ? [] : ["decoder_model_merged"])));
  if (!main) {
    const message = `${id} has no ONNX model of the dtype "${dtype}": there is no ${sought.join(" or ")}.`;
    throw new OntrainError(
      "NOT_FOUND",
      `${message} Choose another dtype, or a repository that was made for transformers.js.`,
    );
  }
  return {
    model: encoder ? { encoder, decoder: main } : main,
    externalData: Object.fromEntries(externalData),
    config,
    dtype,
    file: otherFiles({ host, id, revision }),
  };
}
