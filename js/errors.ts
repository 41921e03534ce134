/** What kind of failure an {@link OntrainError} reports. */
export type ErrorCode =
  | "INVALID_ARGUMENT"
  | "INVALID_MODEL"
  | "INVALID_CHECKPOINT"
  | "UNSUPPORTED"
  | "NOT_FOUND"
  | "OUT_OF_MEMORY"
  | "STORAGE"
  | "NON_FINITE"
  | "CUSTOM_OP"
  | "RELEASED"
  | "RUNTIME";

/** Every failure of this library. The message names the cause and the way out; programs should branch on `code`. */
export class OntrainError extends Error {
  /** Always "OntrainError". */
  override readonly name = "OntrainError";

  /** The kind of failure. */
  readonly code: ErrorCode;

  /** Makes an error of this kind. */
  constructor(code: ErrorCode, message: string, options?: ErrorOptions) {
    super(message, options);
    this.code = code;
  }
}

/** Whether `error` is an {@link OntrainError} with this code. */
export function hasCode(error: unknown, code: ErrorCode): error is OntrainError {
  return error instanceof OntrainError && error.code === code;
}

/** The text of anything thrown. */
export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message || error.name : String(error);
}
