// Finds and reads the files in which a model or a checkpoint keeps its tensors.
import { files } from "#files";

import { type ErrorCode, hasCode, OntrainError } from "../errors.js";
import type { SourceRef } from "../messages.js";
import { MARKUP, SNIFFED_BYTES } from "./http.js";
import type { Place, UrlPlace } from "./place.js";
import type { FileDecoder, SourceReader } from "./source-reader.js";

/** A query may hold a token or a version that the whole folder needs, or a signature that fits only its own file. */
function withQueryOf(source: string, url: string): UrlPlace {
  const { search } = new URL(source);
  return search ? { kind: "url", url: url + search, ifRefused: url } : { kind: "url", url };
}

/**
 * Where a file that a model refers to lies, or undefined if its source has no folder. The location comes from that
 * model, so it is not trusted: it cannot leave the folder, or the origin.
 * @param option - Where the caller can give the file instead.
 */
export async function beside(source: SourceRef, location: string, option = "externalData"): Promise<Place | undefined> {
  const outside = (): Error => {
    const message = `The external data location ${JSON.stringify(location)} leads out of the model's folder.`;
    return new OntrainError("INVALID_MODEL", `${message} Move the file there, or pass it in ${option}.`);
  };
  const segments = location.split(/[/\\]/);
  if (segments[0] === "" || segments.includes("..")) throw outside();

  if (source.kind === "file") {
    const place = await files.beside(source.path, segments);
    if (!place) throw outside();
    return place;
  }
  if (!("url" in source) || /^(data:|blob:|$)/.test(source.url)) return undefined;
  // Encoded, a part can be neither a scheme, a query nor a disguised "..".
  return withQueryOf(source.url, new URL(`./${segments.map(encodeURIComponent).join("/")}`, source.url).href);
}

/** The file whose name is that of `source` with `suffix` added, or undefined if the source has no folder. */
export function withSuffix(source: SourceRef, suffix: string): Place | undefined {
  if (source.kind === "file") return { kind: "file", path: source.path + suffix };
  if (!("url" in source) || !source.url.startsWith("http")) return undefined;
  return withQueryOf(source.url, source.url.replace(/([?#].*)?$/, suffix));
}

/** Raw tensors have no header, so `decoder` would take the page that many servers send for a missing file. */
function refusingMarkup(decoder: FileDecoder, code: ErrorCode): FileDecoder {
  const text = new TextDecoder();
  let start = "";
  return {
    begin: decoder.begin.bind(decoder),
    finish: decoder.finish.bind(decoder),
    write(chunk) {
      if (start.length < SNIFFED_BYTES) {
        start += text.decode(chunk.subarray(0, SNIFFED_BYTES), { stream: true });
        const problem =
          "The external data is an HTML or XML page. Check the URL: servers answer so for a missing file.";
        if (MARKUP.test(start)) throw new OntrainError(code, problem);
      }
      decoder.write(chunk);
    },
  };
}

/**
 * Reads a file of raw tensors, and fails with `NOT_FOUND` if it is not there.
 * @param owner - The model or checkpoint that it is sought beside, unless the caller gave it.
 */
export async function readTensors(
  reader: SourceReader,
  source: SourceRef,
  owner: SourceRef | undefined,
  decoder: FileDecoder,
  invalidCode: ErrorCode,
): Promise<void> {
  await reader.read(source, refusingMarkup(decoder, invalidCode), invalidCode).catch((error: unknown) => {
    // A redirect often ends at a store of single files, which refuses any other name.
    const refused = hasCode(error, "NOT_FOUND") || hasCode(error, "STORAGE");
    if (!refused || owner?.kind !== "held" || !owner.redirected) throw error;
    const advice = "The Response was redirected and hides the URL that you asked for, so give that URL in its place.";
    throw new OntrainError("NOT_FOUND", `${error.message} ${advice}`, { cause: error });
  });
}
