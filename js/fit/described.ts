import type { ParameterInfo, SessionInfo } from "../messages.js";
import { Rows } from "./rows.js";

const printed = new Set<string>();

function printOnce(message: string): void {
  if (printed.has(message)) return;
  printed.add(message);
  // oxlint-disable-next-line no-console -- What `onWarning` does by default.
  console.warn(`ontrain: ${message}`);
}

function deepFreeze<T>(value: T): T {
  if (typeof value === "object" && value !== null) Object.values(value).forEach(deepFreeze);
  return Object.freeze(value);
}

/** What the core has said about a session, and the caller's views of it. */
export class Described {
  #info!: SessionInfo;
  #parameters: SessionInfo["parameters"] | undefined;
  /** Its entries as they were handed out, since the caller may sort them. */
  #given: { copy: ParameterInfo; trainable: boolean }[] = [];
  readonly rows: Rows;
  readonly #onWarning: (message: string) => unknown;
  readonly #heard = new Set<string>();

  constructor(info: SessionInfo, onWarning: (message: string) => unknown = printOnce) {
    this.rows = new Rows([...info.description.inputs, ...info.description.targets], info.fixedBatchSize);
    this.#onWarning = onWarning;
    this.update(info);
  }

  get info(): SessionInfo {
    return this.#info;
  }

  /** A copy, which the caller may change. */
  get parameters(): SessionInfo["parameters"] {
    if (!this.#parameters) {
      this.#parameters = structuredClone(this.#info.parameters);
      this.#given = this.#parameters.map((copy) => ({ copy, trainable: copy.trainable }));
    }
    return this.#parameters;
  }

  update(info: SessionInfo): void {
    // The back end is chosen once, and the core does not repeat why.
    const backendReason = (this.#info as SessionInfo | undefined)?.description.backendReason;
    this.#info = deepFreeze(backendReason ? { ...info, description: { ...info.description, backendReason } } : info);
    this.#parameters = undefined;
    for (const message of info.description.warnings) this.warn(message);
  }

  /** Once for each message. */
  warn(message: string): void {
    if (this.#heard.has(message)) return;
    this.#heard.add(message);
    this.#onWarning(message);
  }

  /** For before training: the caller may think that a change to `parameters` has chosen what trains. */
  warnOfWrites(): void {
    const given = this.#given.find(({ copy, trainable }) => copy.trainable !== trainable);
    if (!given) return;
    this.warn(
      `Setting parameters[i].trainable, as for "${given.copy.name}", has no effect. ` +
        "Choose what trains with the options trainable and frozen.",
    );
  }
}
