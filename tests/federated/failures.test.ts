// A node that cannot do a round says so, keeps its weights, and does the next.
import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { feedsOf, inNumpy, linearSession, rowsOf, START } from "./support/linear.js";
import { startNode, until } from "./support/nodes.js";
import { FleetProxy } from "./support/proxy.js";
import { type PlainMessage, useFlower } from "./support/server.js";

const flower = useFlower();
const rows = rowsOf(4);
const TRAIN = { type: "train", arrays: START };
const trained = async () => ({ arrays: (await inNumpy({ nodes: [rows], rounds: 1 }))[0]!.arrays });

async function startLinear(options: object = {}) {
  const proxy = new FleetProxy(() => flower.link.url);
  const node = startNode({
    url: await proxy.listen(),
    session: await linearSession(),
    data: feedsOf(rows),
    ...options,
  });
  return { ...node, proxy };
}

test("a message that does not fit gets an error reply", async () => {
  const { session, errors } = await startLinear();
  const before = await session.getWeights();
  const withBias = (b: object) => ({ type: "train", arrays: { ...START, b: { ...START.b, ...b } } });
  const cases: [PlainMessage, RegExp][] = [
    [{ type: "train", arrays: { w: START.w } }, /lack "b"/],
    [{ type: "evaluate", arrays: { ...START, extra: START.b } }, /include "extra"/],
    [withBias({ dims: [1, 2] }), /shape \[1, 2\], but the session takes .* \[2\]/],
    [withBias({ dims: [3_000_000] }), /"b" is too large/],
    [withBias({ dtype: "int64" }), /<i8/],
    [withBias({ data: [1, "nan"] }), /finite/],
    [withBias({ data: [1, 1e300], dtype: "float64" }), /finite/],
    // Finite, until the loss squares it.
    [withBias({ data: [1e30] }), /loss/],
    [{ ...withBias({ data: [1e30] }), type: "evaluate" }, /loss is Infinity/],
    [{ ...TRAIN, config: { "proximal-mu": "much" } }, /proximal-mu must be/],
    [{ ...TRAIN, config: { clipping_norm: -1 } }, /clipping_norm must be/],
    [{ ...TRAIN, configName: "secaggplus_configs" }, /SecAgg\+/],
    [{ type: "train" }, /exactly one ArrayRecord/],
    [{ ...TRAIN, type: "train.other" }, /not "train.other"/],
  ];
  const replies = await flower.send(1, ...cases.map(([message]) => message));
  expect(errors.map(({ message }) => message)).toEqual(cases.map(([, pattern]) => expect.stringMatching(pattern)));
  expect(replies.flat()).toEqual(errors.map(({ code }) => ({ error: expect.stringMatching(`^${code}: `) })));
  expect(await session.getWeights()).toEqual(before);
  expect(await flower.send(1, TRAIN)).toMatchObject([[await trained()]]);
});

test("a message that is refused while the server app still uploads it does not end the run, and is freed", async () => {
  const { proxy } = await startLinear();
  const arrays = Object.fromEntries(Array.from({ length: 400 }, (_, at) => [`layer${at}`, { dims: [1], data: [at] }]));
  const replies = await flower.send(1, { type: "train.other", arrays });
  expect(replies).toEqual([[{ error: expect.stringMatching(/^UNSUPPORTED/) }]]);
  await until(() => proxy.exchanges.some(({ call, status }) => call === "confirm-message-received" && status === 200));
});

test("a failure in mid-epoch is undone, and its text stays on the device", async () => {
  function* data() {
    yield feedsOf(rows);
    throw new Error("Cannot read diary.txt");
  }
  const { session, errors } = await startLinear({ data });
  const before = await session.getWeights();
  expect(await flower.send(1, TRAIN)).toEqual([
    [{ error: "INVALID_ARGUMENT: The node could not train. Its onError has the details." }],
  ]);
  expect(errors).toMatchObject([{ message: "Cannot read diary.txt" }]);
  expect(await session.getWeights()).toEqual(before);
});

test("a session that is in a fit of its own sits a round out, and keeps its weights", async () => {
  const { session, errors } = await startLinear();
  let replies;
  const onStep = async () => {
    const before = await session.getWeights();
    replies = await flower.send(1, TRAIN, { ...TRAIN, type: "evaluate" });
    expect(await session.getWeights()).toEqual(before);
  };
  await session.fit(feedsOf(rows), { onStep });
  expect(replies).toEqual([1, 2].map(() => [{ error: expect.stringMatching(/a fit of its own/) }]));
  expect(errors).toHaveLength(2);
  expect(await flower.send(1, TRAIN)).toMatchObject([[await trained()]]);
});

test("an object that is damaged on its way gets an error reply", async () => {
  const { proxy } = await startLinear();
  proxy.tamper = ({ answer }) => answer.includes("NUMPY") && answer[answer.length - 1]!++;
  expect(await flower.send(1, TRAIN)).toEqual([[{ error: expect.stringMatching(/does not match its hash/) }]]);
});

test("a round survives an outage, and the loss of any answer once the message has come", async () => {
  const { proxy, errors, statuses } = await startLinear();
  const seen = new Set<string>();
  proxy.tamper = ({ call, sent }) => {
    const key = call + sent.toString("hex");
    if (!/object|push|confirm/.test(call) || seen.has(key)) return undefined;
    if (seen.add(key).size === 1) {
      proxy.isDown = true;
      void sleep(5000).then(() => (proxy.isDown = false));
    }
    return "cut";
  };
  expect(await flower.send(1, TRAIN)).toMatchObject([[await trained()]]);
  expect(seen.size).toBeGreaterThan(9);
  expect(statuses.slice(0, 4)).toEqual(["waiting", "training", "offline", "training"]);
  expect(errors[0]).toMatchObject({ code: "STORAGE", message: expect.stringMatching(/keeps trying/) });
});

test.for(["a new key", "its own key"])(
  "a message that is lost on its way holds up no round, for a node with %s",
  async (which) => {
    const key =
      which === "a new key"
        ? undefined
        : await crypto.subtle.generateKey({ name: "ECDSA", namedCurve: "P-521" }, false, ["sign"]);
    // So it is not for want of heartbeats that the server answers.
    const { proxy } = await startLinear({ key, heartbeat: 1800 });
    proxy.tamper = ({ call, answer }) => call === "pull-messages" && answer.includes("train") && "cut";
    expect(await flower.send(1, TRAIN)).toEqual([[{ error: expect.stringMatching(/unavailable/i) }]]);
    proxy.tamper = () => undefined;
    await until(
      () =>
        proxy.exchanges.at(-1)?.call === "pull-messages" &&
        proxy.exchanges.filter(({ call }) => call === "activate-node").length > 1,
    );
    expect(await flower.send(1, TRAIN)).toMatchObject([[await trained()]]);
  },
);

test("leaving in mid-round holds up nobody, and leaving from onRound loses no reply", async () => {
  const leaving = new AbortController();
  const early = await startLinear({ heartbeat: 1800, fit: { onStep: () => void early.leave() } });
  const before = await early.session.getWeights();
  const late = await startLinear({ signal: leaving.signal, onRound: () => leaving.abort() });
  const [replies] = await flower.send(2, TRAIN);
  expect(replies!.filter(({ error }) => !error)).toMatchObject([await trained()]);
  expect(replies).toHaveLength(2);
  await Promise.all([early.left, late.left]);
  expect(await early.session.getWeights()).toEqual(before);
});

test("a released session, or a callback that throws, ends the call and holds up nobody", async () => {
  const released = await startLinear({ heartbeat: 1800 });
  await until(() => released.statuses.length);
  await released.session.release();
  const thrown = new Error("mine");
  const throwing = await startLinear({ onRound: () => Promise.reject(thrown) });
  expect((await flower.send(2, TRAIN))[0]!.filter(({ error }) => error)).toHaveLength(1);
  await expect(released.left).rejects.toMatchObject({ code: "RELEASED" });
  await expect(throwing.left).rejects.toBe(thrown);
});

test("a node finds a server that has restarted", async () => {
  const { statuses } = await startLinear();
  await until(() => statuses.length);
  await flower.restart();
  expect(await flower.send(1, TRAIN)).toMatchObject([[await trained()]]);
  expect(statuses).toContain("offline");
});
