import { fixturePath, loadFixture, type Tensors } from "../support/index.js";

interface OrtInfo {
  losses: number[];
  laterLosses: number[];
  firstEvalLoss: number;
  evalLoss: number;
}

/** Artifacts of tests/fixtures/ort, and what ONNX Runtime computed with them in Python. */
export function ortCase(name: string) {
  const { info, group } = loadFixture<OrtInfo>(`ort/${name}/run`);
  const path = (file: string): string => fixturePath(`ort/${name}/${file}`);
  return {
    info,
    path,
    buffers: group("buffers"),
    batch: (step: number): Tensors => group(`batch${step % 4}`),
    files: {
      checkpointState: path("checkpoint"),
      trainModel: path("training_model.onnx"),
      evalModel: path("eval_model.onnx"),
      optimizerModel: path("optimizer_model.onnx"),
    },
  };
}
