import { messageOf, type OntrainError } from "../errors.js";
import type { Data, FitOptions, Metric } from "../fit/types.js";
import type { TrainingSession } from "../training-session.js";
import {
  abortSignal,
  arrayOf,
  callback,
  type Check,
  classOf,
  fields,
  invalid,
  isRecord,
  mismatch,
} from "../util/check.js";
import { numberThat, optional, recordOf, satisfying, text, withDefault } from "../util/check.js";
import { HEARTBEAT_SECONDS } from "./wire/membership.js";
import type { Config } from "./wire/records.js";

/** How a node trains in one round. */
export type LocalFitOptions = Omit<FitOptions, "checkpoint" | "onResume" | "signal" | "validation" | "metrics">;

/** What a node is doing. It is `"offline"` while the server cannot be reached. */
export type NodeStatus = "offline" | "waiting" | "training" | "evaluating";

/** A message that the node has answered. */
export interface RoundEvent {
  /** The server's `server-round`, or 0 if it sends none. */
  round: number;
  /** What the server asked for. */
  kind: "train" | "evaluate";
  /** Those of the reply, such as `num-examples` and `loss`. A classifier's evaluation also has `accuracy`, sent or not. */
  metrics: Record<string, number>;
}

/** What {@link joinFederation} takes. */
export interface FederationOptions {
  /** Where `/v1/fleet/` is served. In a page it may be relative. */
  url: string | URL;
  /** Every node's must have the same model and train the same tensors. */
  session: TrainingSession;
  /** What this node trains on. It is never sent. */
  data: Data;
  /** What this node evaluates on. By default, `data`. */
  validation?: Data;
  /** The options of each round's `fit`, or a function that makes them from the settings that the server sends. */
  fit?: LocalFitOptions | ((config: Config) => LocalFitOptions | Promise<LocalFitOptions>);
  /** What an evaluation's reply has beside `num-examples` and `loss`. Every node must give the same. */
  metrics?: readonly Exclude<Metric, "confusion">[];
  /** Sent with every call, as for a login at the proxy. */
  headers?: Record<string, string>;
  /** An ECDSA key pair that identifies the node. By default a new one, which the server must be open to. */
  key?: CryptoKeyPair;
  /** In seconds, from 10 to 1800. The server gives up on a node that is silent for twice as long. By default, 60. */
  heartbeat?: number;
  /** Called after each reply to train or evaluate. The node waits for a promise that it returns. */
  onRound?: (event: RoundEvent) => unknown;
  /** Called when the node's status changes. */
  onStatus?: (status: NodeStatus) => void;
  /** Called with each failure that the node outlives. By default, `console.warn`. */
  onError?: (error: OntrainError) => void;
  /** Leaves the federation; the call then resolves. */
  signal?: AbortSignal;
}

const NOT_LOCAL = {
  checkpoint: "each round starts from the server's weights",
  onResume: "no round is resumed",
  signal: "give it beside fit",
  validation: "give it beside fit",
  metrics: "give them beside fit",
};

/** `fit` itself checks the rest. */
export const checkLocalFit: Check<LocalFitOptions> = (value, name) => {
  if (!isRecord(value)) throw mismatch(name, "an object", value);
  for (const [key, reason] of Object.entries(NOT_LOCAL)) {
    if (value[key] !== undefined) throw invalid(`${name}.${key} is not an option in a federation: ${reason}.`);
  }
  return value;
};

function checkUrl(value: unknown, name: string): string {
  try {
    const { href, username, password } = new URL(
      classOf(value) === "URL" ? String(value) : text(value, name),
      globalThis.location?.href,
    );
    if (/^https?:[^?#]*$/.test(href) && !username && !password) return href.replace(/(\/v1\/fleet)?\/*$/, "/v1/fleet/");
  } catch {
    // It is refused below.
  }
  // The value may hold a password.
  throw invalid(`${name} must be an HTTP URL without a query or a login, and absolute outside a browser.`);
}

function checkHeaders(value: unknown, name: string): Record<string, string> {
  const headers = recordOf(text)(value, name);
  const reserved = Object.keys(headers).find((key) => /^(content-type$|flwr-)/i.test(key));
  if (reserved) throw invalid(`${name} cannot set ${reserved}, which belongs to Flower's protocol.`);
  try {
    return Object.fromEntries(new Headers(headers));
  } catch (error) {
    throw invalid(`${name} cannot be sent: ${messageOf(error)}`);
  }
}

function isKeyPair(value: unknown): value is CryptoKeyPair {
  const { privateKey, publicKey } = (value ?? {}) as Partial<CryptoKeyPair>;
  return (
    privateKey?.type === "private" &&
    privateKey.algorithm.name === "ECDSA" &&
    publicKey?.type === "public" &&
    publicKey.extractable
  );
}

const isSession = (value: unknown): value is TrainingSession =>
  typeof (value as Partial<TrainingSession> | undefined)?.getWeights === "function";
/** `fit` itself checks the rest. */
const checkData = satisfying(
  "tensors by name, a Dataset, or a function that gives batches",
  (value): value is Data => value === Object(value),
);
const { least, most } = HEARTBEAT_SECONDS;

export const checkOptions = fields({
  url: checkUrl,
  session: satisfying("a TrainingSession", isSession),
  data: checkData,
  validation: optional(checkData),
  fit: (value, name) =>
    typeof value === "function" ? (value as (config: Config) => unknown) : withDefault(checkLocalFit, {})(value, name),
  metrics: withDefault(
    arrayOf(satisfying("a metric that is one number", (value): value is Metric => value !== "confusion")),
    [],
  ),
  headers: withDefault(checkHeaders, {}),
  key: optional(satisfying("an ECDSA CryptoKeyPair whose public key is extractable", isKeyPair)),
  heartbeat: withDefault(
    numberThat(`from ${least} to ${most} seconds`, (value) => value >= least && value <= most),
    60,
  ),
  onRound: optional(callback<[RoundEvent]>()),
  onStatus: optional(callback<[NodeStatus]>()),
  // oxlint-disable-next-line no-console -- What `onError` does by default.
  onError: withDefault(callback<[OntrainError]>(), (error: Error) => console.warn(`ontrain: ${error.message}`)),
  signal: optional(abortSignal),
});

export type Settings = ReturnType<typeof checkOptions>;
