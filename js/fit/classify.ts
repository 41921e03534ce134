import type { ClassScore } from "../messages.js";
import type { FitSession } from "./fit-session.js";
import { type Inference, inferInBatches } from "./inference.js";

export function classify(session: FitSession, inference: Inference<ClassScore[][]>): Promise<ClassScore[][]> {
  return inferInBatches(session, inference, ({ parts }) => {
    const all: ClassScore[][] = [];
    for (const { rows, result } of parts) {
      result.forEach((scores, index) => (all[rows[index] ?? index] = scores));
    }
    return all;
  });
}
