import { TrainingSession } from "ontrain";
import { joinFederation, type NodeStatus, type RoundEvent } from "ontrain/flower";
import * as nn from "ontrain/nn";
import { CLASSES, loadExamples, SIDE } from "../fashion/data.js";
import { drawGrid } from "../fashion/grid.js";
import testUrl from "../fashion/test.bin?url";
import trainUrl from "../fashion/train.bin?url";
import { bestClasses } from "../shared/classes.js";
import { Curve } from "../shared/curve.js";
import { find } from "../shared/dom.js";
import { count, percent } from "../shared/format.js";
import { attempt } from "../shared/page.js";
import { claimClasses, examplesOf } from "./share.js";

const STATUS: Record<NodeStatus, string> = {
  offline: "The server cannot be reached. Trying again…",
  waiting: "Waiting for the server…",
  training: "Training on this tab's pictures…",
  evaluating: "Testing the shared model…",
};

const status = find("p", "status");
const toggle = find("button", "toggle");
const curves = {
  train: new Curve("This tab's loss, by round", "--accent", (loss) => loss.toFixed(3)),
  evaluate: new Curve("Shared accuracy, by round", "--good", percent, 1),
};
const points: Record<RoundEvent["kind"], [number, number][]> = { train: [], evaluate: [] };
find("div", "charts").append(curves.train.figure, curves.evaluate.figure);
find("button", "another").onclick = () => open(location.href, "_blank", "noopener");

attempt(async () => {
  const [classes, all, test, shown] = await Promise.all([
    claimClasses(),
    loadExamples(trainUrl),
    loadExamples(testUrl),
    loadExamples(testUrl, 24),
  ]);
  const data = examplesOf(all, classes);
  const names = classes.map((label) => CLASSES[label]).join(" and ");
  find("h2", "classes").textContent = `This tab: ${names}, ${count(data.labels.data.length, "picture")}`;
  document.title = `${names} · ontrain`;
  const mark = drawGrid(shown);
  mark([]);

  const model = nn.sequential(
    [1, SIDE, SIDE],
    [nn.flatten(), nn.dense({ units: 64, activation: "relu" }), nn.dense({ units: CLASSES.length })],
  );
  const session = await TrainingSession.create({
    model,
    loss: "crossEntropy",
    optimizer: { type: "sgd", learningRate: 0.05 },
  });

  async function onRound({ round, kind, metrics: { loss = 0, accuracy } }: RoundEvent): Promise<void> {
    points[kind].push([round, accuracy ?? loss]);
    curves[kind].show(points[kind]);
    if (accuracy === undefined) return;
    find("p", "verdict").textContent = `After round ${round} it gets ${percent(accuracy)} of 1,000 new pictures right.`;
    const { output } = await session.predict({ input: shown.input });
    if (output) mark(bestClasses(output));
  }

  async function join(): Promise<void> {
    const leaving = new AbortController();
    toggle.textContent = "Leave";
    toggle.onclick = () => {
      [toggle.disabled, status.textContent] = [true, "Leaving…"];
      leaving.abort();
    };
    try {
      await joinFederation({
        url: "/",
        session,
        data,
        validation: test,
        // A tab that has crashed holds up a round for twice this.
        heartbeat: 40,
        onRound,
        onStatus: (now) => (status.textContent = STATUS[now]),
        signal: leaving.signal,
      });
    } finally {
      [toggle.disabled, toggle.textContent, status.textContent] = [false, "Join", "This tab has left the federation."];
      toggle.onclick = () => attempt(join);
    }
  }
  await join();
});
