// Nodes in this process, which leave when their test ends.
import type { OntrainError } from "ontrain";
import { type FederationOptions, joinFederation, type NodeStatus, type RoundEvent } from "ontrain/flower";
import { expect, onTestFinished } from "vitest";
import { PATIENCE } from "./server.js";

export function startNode(options: FederationOptions) {
  const leaving = new AbortController();
  const heard = { rounds: [] as RoundEvent[], errors: [] as OntrainError[], statuses: [] as NodeStatus[] };
  const left = joinFederation({
    onRound: (event) => heard.rounds.push(event),
    onError: (error) => heard.errors.push(error),
    onStatus: (status) => heard.statuses.push(status),
    signal: leaving.signal,
    ...options,
  });
  const settled = left.catch(() => undefined);
  onTestFinished(async () => {
    leaving.abort();
    await settled;
    await options.session.release();
  }, PATIENCE);
  return { ...heard, left, session: options.session, leave: () => (leaving.abort(), left) };
}

export const until = (condition: () => unknown): Promise<void> =>
  expect.poll(condition, { timeout: PATIENCE }).toBeTruthy();
