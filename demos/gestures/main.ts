import { type Dataset, TrainingSession } from "ontrain";
import { rows } from "ontrain/data";
import * as nn from "ontrain/nn";
import { showClasses } from "../shared/class-list.js";
import { find } from "../shared/dom.js";
import type { Download } from "../shared/downloads.js";
import { checkClasses, epochsFor, split, withOneSpelling } from "../shared/examples.js";
import { tidy } from "../shared/format.js";
import { Kept } from "../shared/kept.js";
import { onAction } from "../shared/page.js";
import { Problem } from "../shared/problem.js";
import { rankingView, score, type Scores, scoresView } from "../shared/scores.js";
import { type Run, TrainingPanel } from "../shared/training-panel.js";
import { BEST_CLASS, literal } from "../shared/usage.js";
import { onStroke, type Point, thumbnailOf } from "./pad.js";

interface Gesture {
  label: string;
  points: Point[];
}

interface Result {
  model: Uint8Array<ArrayBuffer>;
  scores: Scores;
}

const POINTS = 32;
const BATCH_SIZE = 32;

// The model itself centres and scales a stroke, so its export takes plain coordinates.
const network = nn.sequential(
  [POINTS, 2],
  [
    (stroke) => stroke.sub(stroke.mean([1], { keepDims: true })),
    (stroke) => stroke.div(stroke.abs().max([1, 2], { keepDims: true }).add(1e-6)),
    nn.conv1d({ filters: 32, kernelSize: 5, padding: "same", activation: "relu" }),
    nn.averagePooling1d({ poolSize: 4 }),
    nn.flatten(),
  ],
);

const usageOf = ({ classes }: Scores): string => `
import * as ort from "onnxruntime-web";

const classes = ${literal(classes)};
const session = await ort.InferenceSession.create("gestures.onnx");

// stroke: [x, y] points at even distances along the line, in any unit
export async function classify(stroke) {
  const points = Array.from({ length: ${POINTS} }, (_, i) => stroke[Math.round((i * (stroke.length - 1)) / ${POINTS - 1})]);
  const { logits } = await session.run({ input: new ort.Tensor("float32", points.flat(), [1, ${POINTS}, 2]) });
  return ${BEST_CLASS};
}`;

const kept = new Kept<Gesture[]>("gestures");
let recogniser: TrainingSession | undefined;

function resample(stroke: readonly Point[]): Point[] {
  return Array.from(
    { length: POINTS },
    (_, index) => stroke[Math.round((index * (stroke.length - 1)) / (POINTS - 1))]!,
  );
}

/** The gesture as another hand might draw it: turned a little, and wider or narrower. */
function variationsOf({ label, points }: Gesture): Gesture[] {
  return [-0.25, 0, 0.25].flatMap((angle) =>
    [0.75, 1, 1.33].map((width) => {
      const [cos, sin] = [Math.cos(angle), Math.sin(angle)];
      return { label, points: points.map(([x, y]): Point => [width * x * cos - y * sin, width * x * sin + y * cos]) };
    }),
  );
}

async function train(gestures: Gesture[], { backend, signal, tracking }: Run): Promise<Result> {
  const parts = split(gestures, ({ points }) => String(points));
  const { classes, training, heldOut } = parts;
  const datasetOf = (some: Gesture[]): Dataset => rows(some, { features: "points", label: "label", classes });
  const [data, validation] = [
    datasetOf(training.flatMap(variationsOf)),
    heldOut.length > 0 ? datasetOf(heldOut) : undefined,
  ];
  await using session = await TrainingSession.create({
    model: network,
    head: { classes },
    loss: "crossEntropy",
    optimizer: { type: "adamw", learningRate: 0.005 },
    backend,
    signal,
  });
  const epochs = epochsFor(100, data, BATCH_SIZE);
  await session.fit(data, { ...tracking("the network", session), epochs, batchSize: BATCH_SIZE, validation });
  return {
    model: await session.exportModelForInferencing(["logits"]),
    scores: await score(session, validation, parts),
  };
}

async function show(result: Result | undefined): Promise<Download[]> {
  await recogniser?.release();
  recogniser = result && (await TrainingSession.create({ model: result.model }));
  find("ol", "ranking").replaceChildren();
  find("section", "result").hidden = !result;
  if (!result) return [];
  find("div", "scores").replaceChildren(...scoresView(result.scores, "gesture"));
  const usage = { title: "Run it in onnxruntime-web", code: usageOf(result.scores) };
  return [{ fileName: "gestures.onnx", contents: () => result.model, usage }];
}

const input = async (): Promise<Gesture[]> => checkClasses((await kept.get()) ?? []);
const panel = new TrainingPanel({ name: "gestures", input, train, show });

onStroke(find("canvas", "teach"), (stroke) => {
  const label = tidy(find("input", "name").value);
  if (!label) throw new Problem("Name the gesture first.");
  return kept.update((all = []) => withOneSpelling([...all, { label, points: resample(stroke) }]));
});
onAction(find("button", "undo"), () => kept.update((all = []) => all.slice(0, -1)));
kept.watch(async (gestures = []) => {
  const names = new Set(gestures.map(({ label }) => label));
  find("datalist", "names").replaceChildren(...Array.from(names, (name) => new Option(name)));
  find("button", "undo").disabled = gestures.length === 0;
  await showClasses(kept, gestures, ({ points }) => thumbnailOf(points));
  await panel.inputChanged();
});

onStroke(find("canvas", "try"), async (stroke) => {
  const [ranking] = (await recogniser?.classify(rows([{ points: resample(stroke) }], { features: "points" }))) ?? [];
  find("ol", "ranking").replaceChildren(...rankingView(ranking));
});
