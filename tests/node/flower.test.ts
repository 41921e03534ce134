// What joinFederation refuses, and servers that are not Flower. tests/federated has those that are.
import { rows } from "ontrain/data";
import { expect, onTestFinished, test } from "vitest";
import { type Route, serve } from "../browser/support/server.js";
import { feedsOf, linearSession, rowsOf } from "../federated/support/linear.js";
import { startNode, until } from "../federated/support/nodes.js";

const data = feedsOf(rowsOf(4));

/** A node whose first call gets this answer. */
async function meeting(route: Route, options: object = {}) {
  const server = await serve("/nonexistent", { routes: { "/base/v1/fleet/register-node": route } });
  onTestFinished(() => server.close());
  return { server, ...startNode({ url: `${server.url}/base`, session: await linearSession(), data, ...options }) };
}

const answering =
  (status: number, body: string | Uint8Array = "", headers = {}): Route =>
  (_, response) =>
    response.writeHead(status, headers).end(body);
const PROTOBUF = { "Content-Type": "application/protobuf" };

test.each([
  [{ url: "ftp://example.org" }, /options.url must be an HTTP URL/],
  [{ url: "/relative" }, /options.url must be an HTTP URL/],
  [{ url: "https://me:secret@example.org" }, /^(?!.*secret).*without a query or a login/],
  [{ epochs: 2 }, /options.epochs is not an option/],
  [{ fit: { epoch: 2 } }, /epoch is not an option/],
  [{ fit: { checkpoint: "saved" } }, /not an option in a federation/],
  [{ data: { x: data.x, y: feedsOf(rowsOf(3)).y } }, /equally many rows/],
  [{ fit: { earlyStopping: { patience: 1, monitor: "mae" } } }, /computed on validation data/],
  [{ data: rows([{ x: [1, 2, 3], y: "cat" }], { features: "x", label: "y" }) }, /same list of all classes/],
  [{ validation: 0.1 }, /options.validation must be tensors/],
  [{ metrics: ["confusion"] }, /one number/],
  [{ metrics: ["speed"] }, /must be one of/],
  [{ headers: { "Flwr-Timestamp": "now" } }, /belongs to Flower's protocol/],
  [{ headers: { "a b": "c" } }, /cannot be sent/],
  [{ key: {} }, /ECDSA/],
  [{ heartbeat: 5 }, /from 10 to 1800/],
])("bad options are refused before any call: case %#", async (options, message) => {
  const { left, server } = await meeting(answering(404), options);
  await expect(left).rejects.toMatchObject({
    name: "OntrainError",
    code: "INVALID_ARGUMENT",
    message: expect.stringMatching(message),
  });
  expect(server.requests).toEqual([]);
});

test.each([
  ["a missing path", answering(404), "NOT_FOUND", /Check that url/],
  ["a web page", answering(200, "<html>"), "STORAGE", /not with a Flower message/],
  ["a redirect", answering(302, "", { Location: "/login" }), "STORAGE", /a redirect.*login/],
  ["a login", answering(403), "STORAGE", /Check the login/],
  ["a closed federation", answering(412, '{"code":2001}'), "INVALID_ARGUMENT", /Give a registered key/],
  [
    "broken protobuf",
    answering(200, Uint8Array.of(0x12, 0xff, 0xff, 0xff, 0x7f), PROTOBUF),
    "UNSUPPORTED",
    /cannot be read/,
  ],
  ["a flood", answering(200, new Uint8Array(17 << 20), PROTOBUF), "UNSUPPORTED", /too large/],
])("%s ends the call with the reason", async (_, route, code, message) => {
  const { left, server } = await meeting(route);
  await expect(left).rejects.toMatchObject({ name: "OntrainError", code, message: expect.stringMatching(message) });
  expect(server.requests).toHaveLength(1);
});

test("a server that is down is reported once and tried again, with the caller's headers, until the node leaves", async () => {
  const logins: unknown[] = [];
  const route: Route = (request, response) => (
    logins.push(request.headers.authorization),
    response.writeHead(503).end()
  );
  const { session, errors, statuses, leave, server } = await meeting(route, {
    headers: { Authorization: "Bearer me" },
  });
  await until(() => logins.length >= 3);
  await expect(startNode({ url: server.url, session, data }).left).rejects.toThrow(/in a federation already/);
  await leave();
  expect(new Set(logins)).toEqual(new Set(["Bearer me"]));
  expect(errors).toMatchObject([{ code: "STORAGE", message: expect.stringMatching(/status 503/) }]);
  expect(statuses).toEqual(["offline"]);
});

test("a dataset that lists its classes may join", async () => {
  const listed = rows([{ x: [1, 2, 3], y: "cat" }], { features: "x", label: "y", classes: ["cat", "dog"] });
  const { left } = await meeting(answering(404), { data: listed });
  await expect(left).rejects.toMatchObject({ code: "NOT_FOUND" });
});

test("a signal that has aborted already makes no call", async () => {
  const { left, server } = await meeting(answering(404), { signal: AbortSignal.abort() });
  await left;
  expect(server.requests).toEqual([]);
});
