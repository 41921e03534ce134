import { OntrainError } from "../errors.js";
import { invalid } from "../util/check.js";
import { isDataset } from "./examples.js";
import { FlowerNode } from "./node.js";
import { checkOptions, type FederationOptions } from "./options.js";
import { rehearse } from "./rounds.js";

const joined = new WeakSet<object>();

/**
 * Makes a session a node of a Flower server, until `signal` aborts. The node trains and evaluates when the server asks,
 * and sends only what `getWeights` gives and a few numbers. It outlives a lost network, a restart of the server and a
 * failed round, after which the session has the weights that it had before.
 *
 * @throws `NOT_FOUND` or `STORAGE` if the address answers, but refuses the node or is not Flower; `RELEASED` at the
 * first message after the session's release; and whatever `onRound`, `onStatus` or `onError` throws.
 * @example
 * await joinFederation({ url: "https://example.org", session, data, fit: { epochs: 2 }, signal });
 */
export async function joinFederation(options: FederationOptions): Promise<void> {
  const settings = checkOptions(options, "options");
  const { session } = settings;
  if (!globalThis.crypto?.subtle) {
    throw new OntrainError(
      "UNSUPPORTED",
      "A node signs its calls with WebCrypto, which needs a page on HTTPS or localhost.",
    );
  }
  if (!session.parameters.some(({ trainable }) => trainable)) {
    throw invalid(
      "The node would have nothing to send: no parameter is trainable. Set trainable, or add a head or lora.",
    );
  }
  const { data } = settings;
  if (isDataset(data) && data.classesInferred && !session.description.classes) {
    throw invalid(
      "options.data numbers only the classes that it has, so a node with others would mean other classes by the same " +
        "numbers. Give every node's dataset the same list of all classes, in its option classes.",
    );
  }
  if (joined.has(session))
    throw invalid("This session is in a federation already. Abort that call's signal, and await it.");
  joined.add(session);
  try {
    await rehearse(settings);
    await new FlowerNode(settings).run();
  } finally {
    joined.delete(session);
  }
}
