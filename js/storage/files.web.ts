import { OntrainError } from "../errors.js";
import { invalid } from "../util/check.js";
import type { Files } from "./place.js";

function unavailable(path: string): Promise<never> {
  return Promise.reject(new OntrainError("UNSUPPORTED", `The file ${path} can only be reached from Node.`));
}

/** On the web every string is a URL, relative to the page or to the caller's worker. */
export const files: Files = {
  locate(text) {
    const scope = globalThis as { document?: { baseURI: string }; location?: { href: string } };
    try {
      return { kind: "url", url: new URL(text, scope.document?.baseURI ?? scope.location?.href).href };
    } catch {
      throw invalid(`${JSON.stringify(text)} is not a URL that can be resolved here. Give an absolute one.`);
    }
  },
  moduleUrl: (place) => (place.kind === "url" ? place.url : undefined),
  read: unavailable,
  write: unavailable,
  room: unavailable,
  makeWay: unavailable,
  remove: unavailable,
  tryLock: unavailable,
  beside: unavailable,
};
