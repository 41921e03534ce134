import { invalid } from "../../util/check.js";
import type { Edge, Node } from "./graph.js";

/** Names what a graph holds. Numbers follow the order of asking, so names depend only on the graph. */
export class Names {
  readonly #names = new Map<object, string>();
  readonly #taken = new Set<string>();
  readonly #counts = new Map<string, number>();

  /** Gives a name that the caller chose. Do this before anything is numbered. */
  reserve(item: object, name: string): void {
    if (this.#taken.has(name)) throw invalid(`The name "${name}" is used twice. Each needs a name of its own.`);
    this.#taken.add(name);
    this.#names.set(item, name);
  }

  /** The item's name: if it has none yet, the first free one of `stem_1`, `stem_2` and so on. */
  numbered(item: object, stem: string): string {
    let name = this.#names.get(item);
    if (name !== undefined) return name;
    let count = this.#counts.get(stem) ?? 0;
    do name = `${stem}_${++count}`;
    while (this.#taken.has(name));
    this.#counts.set(stem, count);
    this.reserve(item, name);
    return name;
  }

  readonly nameOf = (item: Edge | Node): string => {
    if (!("kind" in item)) return this.numbered(item, item.label);
    return this.numbered(item, item.kind === "node" ? `${this.nameOf(item.node)}_output` : item.kind);
  };
}
