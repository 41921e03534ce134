// A node's messages and its replies.
import { OntrainError } from "../../errors.js";
import { ignore } from "../../util/tasks.js";
import { backOff, mapConcurrently } from "../async.js";
import type { Bytes } from "./bytes.js";
import { type Link, Refused, TooLarge } from "./link.js";
import { makeObject, objectsIn } from "./objects.js";
import { type Arrays, type Content, type Instruction, readInstruction, writeContent } from "./records.js";
import { envelope, type Metadata, type ObjectTree } from "./schema.js";

const LONGEST_POLL_SECONDS = 3;
/** These follow a reply too closely for the server app to have taken it. */
const QUICK_POLLS = 4;
/** A message that comes this soon after a failed poll shows that none was lost. */
const DOUBT_MILLISECONDS = 6000;
/** What an answer holds beside an object. */
const FRAMING_BYTES = 16;
/** Flower's code for a failure in the node's own program. */
const CLIENT_ERROR = 2;

export interface Message {
  metadata: Metadata;
  tree: ObjectTree;
}

export class Mailbox {
  readonly #link: Link;
  readonly #node: { id: bigint };
  readonly #signal: AbortSignal;
  /** The messages that are yet to be confirmed, by the ids of their replies. */
  readonly #answered = new Map<string, Metadata>();

  constructor(link: Link, node: { id: bigint }, signal: AbortSignal) {
    [this.#link, this.#node, this.#signal] = [link, node, signal];
  }

  /** Waits for a message. Gives nothing if one may have been lost on its way, since the server hands each out only once. */
  async next(): Promise<Message | undefined> {
    const signal = this.#signal;
    let doubtedSince: number | undefined;
    for (let attempt = 0; ; attempt++) {
      const { losses } = this.#link;
      const { messages: [{ metadata } = {}] = [], trees: [tree = {}] = [] } = await this.#link.call(
        "pull-messages",
        { node: this.#node },
        { signal },
      );
      if (this.#link.losses > losses) doubtedSince ??= performance.now();
      if (metadata || attempt >= QUICK_POLLS) await this.#confirmAnswered(signal).catch(ignore);
      if (metadata) return { metadata, tree };
      if (doubtedSince && performance.now() - doubtedSince > DOUBT_MILLISECONDS) return undefined;
      await backOff(attempt, LONGEST_POLL_SECONDS, signal);
    }
  }

  read({ metadata: { run }, tree }: Message, own: Arrays): Promise<Instruction> {
    return readInstruction((id, limit) => this.#pull(run, id, limit), tree, own);
  }

  /** Replies with content, or with the reason for a failure. */
  async reply({ metadata: asked }: Message, answer: Content | string, signal: AbortSignal): Promise<void> {
    const [node, { run }] = [this.#node, asked];
    // It keeps the request's times, so that this machine's clock plays no part.
    const metadata = {
      ...asked,
      id: undefined,
      replyTo: asked.id,
      source: asked.destination,
      destination: asked.source,
      sourceTask: asked.destinationTask,
      destinationTask: asked.sourceTask,
    };
    const [error, children] =
      typeof answer === "string"
        ? [{ code: CLIENT_ERROR, reason: answer }, []]
        : [undefined, [await writeContent(answer)]];
    const root = await makeObject("Message", envelope.encode({ metadata, error }), children);
    const messages = [{ metadata: { ...metadata, id: root.id }, error, content: error ? undefined : {} }];

    const { losses } = this.#link;
    const { wanted = [], upload } = await this.#link.call(
      "push-messages",
      { node, messages, trees: [root] },
      { signal },
    );
    const contents = new Map(objectsIn(root).map(({ id, content }) => [id, content]));
    const results = await mapConcurrently([...new Set(wanted)], (id) =>
      this.#link.call("push-object", { node, run, id, content: contents.get(id), upload }, { signal }),
    );
    // An object that is sent again, because the answer was lost, is not stored again.
    if (wanted.length === 0 || (this.#link.losses === losses && results.some(({ stored }) => !stored))) {
      throw new OntrainError("STORAGE", "The reply came too late: the server has gone on without this node.");
    }
    this.#answered.set(root.id, asked);
  }

  /** Waits until the server app has taken every reply. It would drop those of a node that has left. */
  async flush(signal: AbortSignal): Promise<void> {
    for (let attempt = 0; ; attempt++) {
      await this.#confirmAnswered(signal);
      if (this.#answered.size === 0) return;
      await backOff(attempt, 1, signal);
    }
  }

  /**
   * Lets the server free the messages whose replies it has taken. Before that, the server app may still be uploading
   * objects that this node had no need of, and would end the run on finding their message gone.
   */
  async #confirmAnswered(signal: AbortSignal): Promise<void> {
    for (const [reply, { run, id }] of this.#answered) {
      try {
        const { found } = await this.#link.callOnce("pull-object", { node: this.#node, run, id: reply }, { signal });
        if (found) continue;
        await this.#link.callOnce("confirm-message-received", { node: this.#node, run, id }, { signal });
      } catch (error) {
        // The run has ended, or the server has restarted.
        if (!(error instanceof Refused)) throw error;
      }
      this.#answered.delete(reply);
    }
  }

  /** The server announces a message before it has all its objects, and drops it if they do not come. */
  async #pull(run: bigint | undefined, id: string, limit: number): Promise<Bytes | undefined> {
    const options = { signal: this.#signal, limit: limit + FRAMING_BYTES };
    for (let attempt = 0; ; attempt++) {
      try {
        const { found, content } = await this.#link.call("pull-object", { node: this.#node, run, id }, options);
        if (!found) throw new OntrainError("NOT_FOUND", "The server no longer has the message that it announced.");
        if (content) return content;
      } catch (error) {
        if (error instanceof TooLarge) return undefined;
        throw error;
      }
      await backOff(attempt, LONGEST_POLL_SECONDS, this.#signal);
    }
  }
}
