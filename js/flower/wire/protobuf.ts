// Message types from tables of fields, over the reader and writer of Protobuf-ES.
import { BinaryReader, BinaryWriter, WireType } from "@bufbuild/protobuf/wire";

import { OntrainError } from "../../errors.js";
import type { Bytes } from "./bytes.js";

interface Type<T> {
  wire: WireType;
  read(reader: BinaryReader): T;
  write(writer: BinaryWriter, value: T): unknown;
}

export interface MessageType<T> extends Type<T> {
  decode(encoded: Bytes): T;
  encode(value: T): Bytes;
}

type Scalar = "bool" | "uint64" | "sint64" | "double" | "string" | "bytes";
type Field = readonly [number: number, type: Type<unknown>, label?: "repeated"];
export type ValueOf<T> = T extends Type<infer Value> ? Value : never;
/** The wire leaves out a field that is zero or empty, so any may be missing. */
type Message<Fields extends Record<string, Field>> = {
  [Name in keyof Fields]?: Fields[Name][2] extends "repeated" ? ValueOf<Fields[Name][1]>[] : ValueOf<Fields[Name][1]>;
};

/** For an answer that no Flower server of a known version would give. */
export function malformed(what: string, cause?: unknown): OntrainError {
  return new OntrainError("UNSUPPORTED", `The server sent ${what}. Is it Flower 1.40 to 1.42?`, { cause });
}

function scalar<T>(wire: WireType, method: Scalar, convert = (value: unknown) => value as T): Type<T> {
  return {
    wire,
    read: (reader) => convert(reader[method]()),
    write: (writer, value) => writer[method](value as never),
  };
}

const { Varint, Bit64, LengthDelimited } = WireType;
export const bool = scalar<boolean>(Varint, "bool");
export const uint64 = scalar<bigint>(Varint, "uint64");
export const sint64 = scalar(Varint, "sint64", Number);
export const double = scalar<number>(Bit64, "double");
export const string = scalar<string>(LengthDelimited, "string");
export const bytes = scalar<Bytes>(LengthDelimited, "bytes");

/** The values behind one tag: repeated numbers are packed together. */
function valuesAt(reader: BinaryReader, wire: WireType, [, type, label]: Field): unknown[] {
  if (wire === type.wire) return [type.read(reader)];
  if (!label || wire !== LengthDelimited) throw new TypeError("A field has the wrong wire type.");
  const values = [];
  for (const packed = new BinaryReader(reader.bytes()); packed.pos < packed.len;) values.push(type.read(packed));
  return values;
}

export function message<const Fields extends Record<string, Field>>(fields: Fields): MessageType<Message<Fields>> {
  const entries = Object.entries(fields);

  function parse(encoded: Uint8Array): Message<Fields> {
    const result: Record<string, unknown> = {};
    for (const reader = new BinaryReader(encoded); reader.pos < reader.len;) {
      const [number, wire] = reader.tag();
      const [name = "", field] = entries.find(([, each]) => each[0] === number) ?? [];
      if (!field) reader.skip(wire, number);
      else if (!field[2]) [result[name]] = valuesAt(reader, wire, field);
      else for (const value of valuesAt(reader, wire, field)) ((result[name] ??= []) as unknown[]).push(value);
    }
    return result as Message<Fields>;
  }

  function encode(values: Record<string, unknown>): Bytes {
    const writer = new BinaryWriter();
    for (const [name, [number, type, label]] of entries) {
      if (values[name] === undefined) continue;
      for (const value of label ? (values[name] as unknown[]) : [values[name]]) {
        type.write(writer.tag(number, type.wire), value);
      }
    }
    return writer.finish();
  }

  return {
    wire: LengthDelimited,
    read: (reader) => parse(reader.bytes()),
    write: (writer, value) => writer.bytes(encode(value)),
    encode,
    decode(encoded) {
      try {
        return parse(encoded);
      } catch (cause) {
        throw malformed("a message that cannot be read", cause);
      }
    },
  };
}
