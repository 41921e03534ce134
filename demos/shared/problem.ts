import { type ErrorCode, OntrainError } from "ontrain";

/** An error whose message is written for the visitor. */
export class Problem extends Error {}

// The library's own messages name options and calls, which a visitor cannot change.
const ADVICE: Partial<Record<ErrorCode, string>> = {
  INVALID_CHECKPOINT: "The saved run can no longer be read. Discard it, and train again.",
  INVALID_MODEL: "The download was damaged. Try again.",
  NON_FINITE: "Training went astray on these examples. Discard the run, and try others.",
  OUT_OF_MEMORY: "There is not enough memory for this. Close other tabs, or use fewer or shorter examples.",
  RUNTIME: "The computation broke off. Try again, on the CPU if you chose the GPU.",
  STORAGE: "This browser has no room to keep your work. Free some space, or leave private browsing.",
  UNSUPPORTED: "This device cannot run that. If you chose the GPU, choose the CPU.",
};

export function codeOf(error: unknown): ErrorCode | undefined {
  if (error instanceof DOMException && error.name === "QuotaExceededError") return "STORAGE";
  return error instanceof OntrainError ? error.code : undefined;
}

export function explain(error: unknown): string {
  if (error instanceof Problem) return error.message;
  const code = codeOf(error);
  return (code && ADVICE[code]) ?? "Something went wrong. Your work is kept: reload the page, and try again.";
}
