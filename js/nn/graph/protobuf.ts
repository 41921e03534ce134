// Writes Protocol Buffers' wire format.

/** Encoded fields, in pieces, so that a tensor's bytes are copied only once however deep they are nested. */
export type Encoded = ArrayLike<number>[];

const WIRE = { varint: 0, delimited: 2, fixed32: 5 };
const encoder = new TextEncoder();

function varint(value: number): number[] {
  const bytes = [];
  let rest = BigInt.asUintN(64, BigInt(value));
  for (; rest > 127n; rest >>= 7n) bytes.push(Number(rest & 127n) | 128);
  return [...bytes, Number(rest)];
}

const lengthOf = (pieces: Encoded): number => pieces.reduce((sum, piece) => sum + piece.length, 0);

export function int(field: number, value: number): Encoded {
  return [varint(field * 8 + WIRE.varint), varint(value)];
}

export function float(field: number, value: number): Encoded {
  return [varint(field * 8 + WIRE.fixed32), new Uint8Array(Float32Array.of(value).buffer)];
}

/** A nested message, or raw bytes. */
export function message(field: number, parts: Encoded[]): Encoded {
  const content = parts.flat();
  return [varint(field * 8 + WIRE.delimited), varint(lengthOf(content)), ...content];
}

export function string(field: number, value: string): Encoded {
  return message(field, [[encoder.encode(value)]]);
}

export function join(pieces: Encoded): Uint8Array<ArrayBuffer> {
  const bytes = new Uint8Array(lengthOf(pieces));
  let at = 0;
  for (const piece of pieces) {
    bytes.set(piece, at);
    at += piece.length;
  }
  return bytes;
}
