// The part of Flower's Fleet API that a node needs, as of Flower 1.40 to 1.42.
import { bool, bytes, double, message, type MessageType, sint64, string, uint64, type ValueOf } from "./protobuf.js";

export interface ObjectTree {
  id?: string;
  children?: ObjectTree[];
}

function treeOfDepth(depth: number): MessageType<ObjectTree> {
  const id = [1, string] as const;
  return depth === 1 ? message({ id }) : message({ id, children: [2, treeOfDepth(depth - 1), "repeated"] });
}

/** A message, its content, a record, an array and a chunk. Anything deeper is skipped. */
const objectTree = treeOfDepth(5);

const metadata = message({
  run: [1, uint64],
  id: [2, string],
  source: [3, uint64],
  destination: [4, uint64],
  replyTo: [5, string],
  group: [6, string],
  ttl: [7, double],
  type: [8, string],
  createdAt: [9, double],
  sourceTask: [10, uint64],
  destinationTask: [11, uint64],
});
export type Metadata = ValueOf<typeof metadata>;

const empty = message({});

export const envelope = message({
  metadata: [1, metadata],
  content: [2, empty],
  error: [3, message({ code: [1, sint64], reason: [2, string] })],
});

const value = message({
  double: [1, double],
  sint64: [2, sint64],
  uint64: [3, uint64],
  bool: [4, bool],
  string: [5, string],
  bytes: [6, bytes],
  doubles: [21, message({ list: [1, double, "repeated"] })],
  sint64s: [22, message({ list: [1, sint64, "repeated"] })],
  uint64s: [23, message({ list: [1, uint64, "repeated"] })],
  bools: [24, message({ list: [1, bool, "repeated"] })],
  strings: [25, message({ list: [1, string, "repeated"] })],
  byteStrings: [26, message({ list: [1, bytes, "repeated"] })],
});

/** The body of a ConfigRecord or a MetricRecord. */
export const record = message({ items: [1, message({ key: [1, string], value: [2, value] }), "repeated"] });

const nodeId = message({ id: [1, uint64] });
const node = [1, nodeId] as const;
const aboutObject = { node, run: [2, uint64], id: [3, string] } as const;
const messages = { messages: [2, envelope, "repeated"], trees: [3, objectTree, "repeated"] } as const;

/** Each call's request and response. */
export const CALLS = {
  "register-node": [message({ publicKey: [1, bytes] }), nodeId],
  "activate-node": [message({ publicKey: [1, bytes], seconds: [2, double] }), nodeId],
  "deactivate-node": [nodeId, empty],
  "unregister-node": [nodeId, empty],
  "send-node-heartbeat": [message({ node, seconds: [2, double] }), empty],
  "pull-messages": [message({ node }), message(messages)],
  "pull-object": [message(aboutObject), message({ found: [1, bool], content: [3, bytes] })],
  "confirm-message-received": [message(aboutObject), empty],
  "push-messages": [message({ node, ...messages }), message({ wanted: [3, string, "repeated"], upload: [4, string] })],
  "push-object": [
    message({ ...aboutObject, content: [4, bytes], upload: [5, string] }),
    message({ stored: [1, bool] }),
  ],
} as const;

export type Call = keyof typeof CALLS;
export type RequestOf<C extends Call> = ValueOf<(typeof CALLS)[C][0]>;
export type ResponseOf<C extends Call> = ValueOf<(typeof CALLS)[C][1]>;

/** The codes of Flower's refusals. */
export const REFUSED = { registration: 2001, run: 2007 };
