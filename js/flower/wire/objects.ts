// Flower's objects: a head that names the kind and the children, a zero byte and a body, known by their SHA-256.
import { type Bytes, concat, textOf, utf8 } from "./bytes.js";
import { malformed } from "./protobuf.js";

export interface FlowerObject {
  id: string;
  content: Bytes;
  /** Without repeats. */
  children: FlowerObject[];
}

async function idOf(content: Bytes): Promise<string> {
  const digest = new Uint8Array(await crypto.subtle.digest("SHA-256", content));
  return Array.from(digest, (byte) => byte.toString(16).padStart(2, "0")).join("");
}

export async function makeObject(kind: string, body: Bytes, children: FlowerObject[] = []): Promise<FlowerObject> {
  const distinct = new Map(children.map((child) => [child.id, child]));
  const content = concat([utf8(`${kind} ${[...distinct.keys()].join(",")} ${body.length}\0`), body]);
  return { id: await idOf(content), content, children: [...distinct.values()] };
}

export async function openObject(id: string, content: Bytes): Promise<{ kind: string; body: Bytes }> {
  if ((await idOf(content)) !== id) throw malformed("an object that does not match its hash");
  return { kind: textOf(content.subarray(0, content.indexOf(0x20))), body: content.subarray(content.indexOf(0) + 1) };
}

/** An object and all below it. */
export function objectsIn(root: FlowerObject): FlowerObject[] {
  return [root, ...root.children.flatMap(objectsIn)];
}

/** The body of an object that names its children. The order counts, and an object of JavaScript would sort "12" first. */
export function writeNames(children: [name: string, child: FlowerObject][]): Bytes {
  return utf8(`{${children.map(([name, { id }]) => `${JSON.stringify(name)}:"${id}"`).join(",")}}`);
}

export function readNames(body: Bytes): Map<string, string> {
  const strings: string[] = [];
  try {
    JSON.parse(textOf(body));
    for (const [literal] of textOf(body).matchAll(/"(?:[^"\\]|\\.)*"/g)) strings.push(JSON.parse(literal) as string);
  } catch (cause) {
    throw malformed("a record that is not JSON", cause);
  }
  return new Map(strings.flatMap((name, at) => (at % 2 === 0 ? [[name, strings[at + 1] ?? ""]] : [])));
}
