// The names that the manual's examples use without defining them, as globals of the page.
const ontrain = globalThis.ontrain;
const { tensor, TrainingSession } = ontrain;

const ROWS = 8;
/** The mel bins and frames that the tiny Whisper takes. */
const CLIP = [6, 16];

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

async function photo(name) {
  return new File([await (await fetch("/tests/fixtures/data/turned.jpg")).blob()], name);
}

/** As one of transformers.js, with the few tokens that the small models have. */
const tokenizer = {
  encode: (text) => Array.from(text, (letter) => letter.charCodeAt(0) % 37),
  decode: String,
  apply_chat_template: (messages) => messages.map(({ content }) => `${content}\n`).join(""),
};

export async function provide(page, code) {
  // The page's own server stands in for the hub.
  const { fetch } = globalThis;
  globalThis.fetch = (url, init) =>
    fetch(typeof url === "string" ? url.replace("https://huggingface.co", "") : url, init);
  const files = /^(README|docs\/data)/.test(page)
    ? await Promise.all(["cat-1.jpg", "cat-2.jpg", "dog-1.jpg"].map(photo))
    : [];
  const labels = cycle(3, ROWS);
  const data = { input: random(ROWS, 20), labels };
  const pictures = { pixel_values: random(ROWS, 3, 32, 32), labels };
  const texts = { input_ids: cycle(7, ROWS, 6), attention_mask: tensor(new Int32Array(ROWS * 6).fill(1), [ROWS, 6]) };
  const others = { input_ids: cycle(11, ROWS, 4) };
  Object.assign(globalThis, ontrain, texts, {
    rows: ROWS,
    count: ROWS,
    features: data.input.data,
    classes: Array.from(labels.data, Number),
    labels,
    data,
    batch: data,
    heldOut: data,
    loadBatch: () => data,
    pictures,
    heldOutPictures: pictures,
    morePictures: { ...pictures, labels: cycle(4, ROWS) },
    tags: cycle(2, ROWS, 3),
    ratings: random(ROWS),
    tokenLabels: cycle(3, ROWS, 6),
    start_positions: cycle(3, ROWS),
    end_positions: cycle(6, ROWS),
    questions: others,
    answers: texts,
    config: { decoder_start_token_id: 1, eos_token_id: 2 },
    input_features: random(ROWS, ...CLIP),
    newClip: random(1, ...CLIP),
    transcripts: cycle(7, ROWS, 4),
    answerLabels: texts.input_ids,
    promptIds: [5, 9],
    chosen: { ...texts, labels: texts.input_ids },
    rejected: { ...others, labels: others.input_ids },
    files,
    photos: files.map((image) => ({ image, label: image.name.split("-")[0] })),
    newPhoto: files[0],
    tokenizer,
    averageWithOthers: (weights) => weights,
    // A node checks its data and options, and leaves at once.
    leaving: { signal: AbortSignal.abort() },
    // The example's folder is not on this server.
    configure: (options) => ontrain.configure({ ...options, assetsUrl: "/dist/assets/" }),
  });
  if (/\bsession\b/.test(code) && !/(const|using) session\b/.test(code)) {
    globalThis.session = await TrainingSession.create({
      model: "/model.onnx",
      loss: "crossEntropy",
    });
  }
}
