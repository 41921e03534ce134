// Both ends of the protocol, over a real message channel.
import { MessageChannel, type MessagePort } from "node:worker_threads";
import { expect, onTestFinished, test, vi } from "vitest";
import { OntrainError } from "../../js/errors.js";
import { Client } from "../../js/runtime/client.js";
import { move, type Port } from "../../js/runtime/protocol.js";
import { Server } from "../../js/runtime/server.js";

function portOf(port: MessagePort): Port<any, any> {
  return {
    post: (message, transfer) => port.postMessage(message, transfer),
    listen: (receive) => port.on("message", receive),
  };
}

/** A client whose every call runs `method`. */
function connect(method: (...args: any[]) => unknown) {
  const { port1, port2 } = new MessageChannel();
  onTestFinished(() => port1.close());
  new Server(portOf(port2), (_, args) => method(...args));
  const client = new Client({ ...portOf(port1), close: () => port1.close() });
  return { client, call: (...args: unknown[]) => client.call("method", args) };
}

const never = () => new Promise(() => undefined);

test("calls start in order, and a slow one holds up no other", async () => {
  const started: string[] = [];
  const { call } = connect((name: string) => (started.push(name), name === "slow" ? never() : name));
  void call("slow");
  expect(await Promise.all([call("a"), call("b")])).toEqual(["a", "b"]);
  expect(started).toEqual(["slow", "a", "b"]);
});

test("marked buffers are handed over in every direction, and others are copied", async () => {
  const moved = (value: number) => ((bytes) => move(bytes, [bytes.buffer]))(Uint8Array.of(value));
  const [argument, question, answer, result, kept] = [moved(1), moved(2), moved(3), moved(4), Uint8Array.of(5)];
  const arrived: number[] = [];
  const { call } = connect(async (first, second, ask) => {
    arrived.push(first[0], second[0]);
    arrived.push((await ask(question))[0]);
    return result;
  });
  const returned = await call(argument, kept, (asked: Uint8Array) => (arrived.push(...asked), answer));
  expect([...arrived, ...(returned as Uint8Array)]).toEqual([1, 5, 2, 3, 4]);
  expect([argument, question, answer, result, kept].map((bytes) => bytes.length)).toEqual([0, 0, 0, 0, 1]);
});

test("an error keeps its code and message, even with a cause that cannot be copied", async () => {
  const { call } = connect(() => {
    throw new OntrainError("NOT_FOUND", "No such thing.", { cause: { method() {} } });
  });
  const error = await call().catch((thrown: unknown) => thrown);
  expect(error).toBeInstanceOf(OntrainError);
  expect(error).toMatchObject({ code: "NOT_FOUND", message: "No such thing." });
});

test("an argument that cannot be copied is refused, and the connection stays usable", async () => {
  const { call } = connect(() => "fine");
  await expect(call({ nested() {} })).rejects.toMatchObject({ code: "INVALID_ARGUMENT" });
  expect(await call()).toBe("fine");
});

test("the caller gets back the very value that its callback threw", async () => {
  const { call } = connect((ask) => ask());
  const thrown = { mine: () => true };
  await expect(call(() => Promise.reject(thrown))).rejects.toBe(thrown);
});

test("an abort reaches the core, and the caller gets its own reason", async () => {
  const { call } = connect(
    (signal: AbortSignal) => new Promise((_, reject) => signal.addEventListener("abort", () => reject(signal.reason))),
  );
  const controller = new AbortController();
  const calling = call(controller.signal);
  controller.abort("enough");
  await expect(calling).rejects.toBe("enough");
  await expect(call(controller.signal)).rejects.toBe("enough");
});

test("a trap ends the connection, with every call that was pending", async () => {
  const { client, call } = connect((trap: boolean) =>
    trap ? Promise.reject(new WebAssembly.RuntimeError("unreachable")) : never(),
  );
  client.onDeath = vi.fn();
  const outcomes = await Promise.allSettled([call(false), call(true)]);
  const crashed = { reason: { code: "RUNTIME", message: expect.stringContaining("unreachable") } };
  expect(outcomes).toMatchObject([crashed, crashed]);
  expect(client.onDeath).toHaveBeenCalledOnce();
});
