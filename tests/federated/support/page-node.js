// Joins with the linear model, in a page or a worker.
import { tensor, TrainingSession } from "/dist/web/index.js";
import { joinFederation } from "/dist/web/flower.js";

/** `hang` makes the node stay in its first round for ever. */
export async function join({ url = "/", options, rows, hang, ...more }, report) {
  const session = await TrainingSession.create({ model: "/linear.onnx", ...options });
  const onStep = () => (hang ? new Promise(() => report({ hangs: true })) : undefined);
  await joinFederation({
    url,
    session,
    data: { x: tensor(rows.x), y: tensor(rows.y) },
    fit: { onStep },
    onRound: report,
    onError: ({ message }) => report({ error: message }),
    ...more,
  });
}

if (!globalThis.document)
  onmessage = ({ data }) => join(data, postMessage).catch((error) => postMessage({ fatal: error.message }));
