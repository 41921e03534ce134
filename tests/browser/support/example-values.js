// The names that the manual's examples use without defining them, as globals of the page.
const ontrain = globalThis.ontrain;
const { tensor, TrainingSession } = ontrain;

const ROWS = 8;

function random(...dims) {
  return tensor(Float32Array.from({ length: dims.reduce((a, b) => a * b) }, Math.random), dims);
}

function cycle(period, ...dims) {
  return tensor(
    Array.from({ length: dims.reduce((a, b) => a * b) }, (_, index) => index % period),
    dims,
    "int64",
  );
}

export async function provide(page, code) {
  const fashion = page === "README.md" || page === "docs/getting-started.md";
  const labels = cycle(3, ROWS);
  const data = { input: fashion ? random(ROWS, 1, 28, 28) : random(ROWS, 20), labels };
  const pictures = { pixel_values: random(ROWS, 3, 32, 32), labels };
  Object.assign(globalThis, ontrain, {
    rows: ROWS,
    count: ROWS,
    features: data.input.data,
    pixels: data.input.data,
    classes: Array.from(labels.data, Number),
    labels,
    data,
    batch: data,
    heldOut: data,
    loadBatch: () => data,
    pictures,
    heldOutPictures: pictures,
    morePictures: { ...pictures, labels: cycle(4, ROWS) },
    input_ids: cycle(7, ROWS, 6),
    attention_mask: tensor(new Int32Array(ROWS * 6).fill(1), [ROWS, 6]),
    averageWithOthers: (weights) => weights,
    // The example's folder is not on this server.
    configure: (options) => ontrain.configure({ ...options, assetsUrl: "/dist/assets/" }),
  });
  if (/\bsession\b/.test(code) && !/(const|using) session\b/.test(code)) {
    globalThis.session = await TrainingSession.create({
      model: fashion ? "/fashion.onnx" : "/model.onnx",
      loss: "crossEntropy",
    });
  }
}
