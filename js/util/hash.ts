const STRIPE_BYTES = 16;

function mix(lane: number, word: number): number {
  const sum = (lane + Math.imul(word, 0x85ebca77)) | 0;
  return Math.imul((sum << 13) | (sum >>> 19), 0x9e3779b1);
}

/**
 * A fast hash that tells data apart by accident, not against an adversary: xxHash32's round on four lanes, all of which
 * are kept. It is synchronous and needs no secure context, unlike `crypto.subtle`. Digests are stored, so it must never
 * change.
 */
export class Hash {
  readonly #lanes = Int32Array.of(1, 2, 3, 4);
  readonly #pending = new Uint8Array(STRIPE_BYTES);
  #length = 0;

  /** Adds bytes. The digest does not depend on how they are cut into calls. */
  update(bytes: Uint8Array): this {
    const held = this.#length % STRIPE_BYTES;
    const head = held === 0 ? 0 : Math.min(STRIPE_BYTES - held, bytes.length);
    const tail = bytes.length - ((bytes.length - head) % STRIPE_BYTES);
    this.#length += bytes.length;
    this.#pending.set(bytes.subarray(0, head), held);
    if (held + head === STRIPE_BYTES) this.#absorb(this.#pending);
    this.#absorb(bytes.subarray(head, tail));
    this.#pending.set(bytes.subarray(tail));
    return this;
  }

  /** Ends the hash, giving four 32-bit words. */
  words(): [number, number, number, number] {
    const length = this.#length;
    this.update(new Uint8Array(STRIPE_BYTES - (length % STRIPE_BYTES)));
    let [a = 0, b = 0, c = 0, d = 0] = this.#lanes;
    for (let round = 0; round < 2; round++) {
      a = mix(a ^ length, d);
      b = mix(b, a);
      c = mix(c, b);
      d = mix(d, c);
    }
    return [a >>> 0, b >>> 0, c >>> 0, d >>> 0];
  }

  /** Ends the hash, giving 32 hexadecimal digits. */
  digest(): string {
    return hex(this.words());
  }

  #absorb(stripes: Uint8Array): void {
    const view = new DataView(stripes.buffer, stripes.byteOffset, stripes.length);
    let [a = 0, b = 0, c = 0, d = 0] = this.#lanes;
    for (let at = 0, end = stripes.length; at < end; at += STRIPE_BYTES) {
      a = mix(a, view.getInt32(at, true));
      b = mix(b, view.getInt32(at + 4, true));
      c = mix(c, view.getInt32(at + 8, true));
      d = mix(d, view.getInt32(at + 12, true));
    }
    this.#lanes.set([a, b, c, d]);
  }
}

function hex(words: Iterable<number>): string {
  return Array.from(words, (word) => word.toString(16).padStart(8, "0")).join("");
}

export function hashOfText(text: string): Hash {
  return new Hash().update(new TextEncoder().encode(text));
}

/** A name that no other tab or process will choose. (`crypto.randomUUID` needs a secure context.) */
export function uniqueId(): string {
  return hex(crypto.getRandomValues(new Uint32Array(3)));
}
