// What every dataset does with the caller's records.
import { bytesOf } from "../tensor.js";
import { arrayOf, type Check, invalid, mismatch } from "../util/check.js";
import { Hash } from "../util/hash.js";

export type Fields = Partial<Record<string, unknown>>;

export const anyObject: Check<Fields> = (value, name) => {
  if (typeof value !== "object" || value === null || Array.isArray(value)) throw mismatch(name, "an object", value);
  return value;
};

/** Records may have more fields than are read. */
export function checkRecords(records: unknown): Fields[] {
  const checked = arrayOf(anyObject)(records, "records");
  if (checked.length === 0) throw invalid("records is empty. Give at least one.");
  return checked;
}

export function recordName(index: number, field?: string): string {
  return `records[${String(index)}]${field ? `.${field}` : ""}`;
}

/** The items at a batch's indices. */
export function pick<T>(items: readonly T[], indices: readonly number[]): T[] {
  return indices.map((index) => {
    const item = items[index];
    if (item === undefined) throw mismatch("An index", `below ${String(items.length)}`, index);
    return item;
  });
}

/** Parts are arrays of bytes or numbers, or else what JSON can hold. */
export function fingerprintOf(parts: Iterable<unknown>): string {
  const [hash, encoder] = [new Hash(), new TextEncoder()];
  for (const part of parts) {
    const bytes = ArrayBuffer.isView(part) ? bytesOf(part) : encoder.encode(JSON.stringify([part]));
    hash.update(bytesOf(Uint32Array.of(bytes.length))).update(bytes);
  }
  return hash.digest();
}

/** Gathers the records that have the same trouble into one warning. */
export class Warnings {
  readonly #total: number;
  readonly #troubles = new Map<string, Set<number>>();

  constructor(total: number) {
    this.#total = total;
  }

  /** `trouble` is a sentence about the records, without its subject. */
  add(index: number, trouble: string): void {
    this.#troubles.set(trouble, (this.#troubles.get(trouble) ?? new Set<number>()).add(index));
  }

  list(): string[] {
    return Array.from(this.#troubles, ([trouble, indices]) => {
      const [first = 0] = indices;
      return `${String(indices.size)} of ${String(this.#total)} records, the first being ${recordName(first)}, ${trouble}`;
    });
  }
}
