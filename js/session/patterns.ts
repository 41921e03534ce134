import { arrayOf, classOf, fields, integer, isRecord, satisfying } from "../util/check.js";

/**
 * Picks parameters by their name or their module. A string matches a whole name, or a whole run of its parts between
 * `.` and `/`: `"layer.1"` matches `encoder.layer.1.weight` but not `encoder.layer.11.weight`.
 */
export type Pattern = string | RegExp;

/** What trains: all weights, none of the file's, those that match a pattern, or those of the last operations. */
export type Trainable =
  | "all"
  | "none"
  | readonly Pattern[]
  | {
      /** How many of the model's last nodes, counting those without weights too. */
      lastOps: number;
    };

/** @internal */
export const checkPattern = satisfying(
  "a name or a RegExp",
  (value): value is Pattern => (typeof value === "string" && value !== "") || classOf(value) === "RegExp",
);

const allOrNone = satisfying(
  '"all", "none", an array of patterns or { lastOps }',
  (value): value is "all" | "none" => value === "all" || value === "none",
);

/** @internal */
export function checkTrainable(value: unknown, name: string): Trainable {
  if (Array.isArray(value)) return arrayOf(checkPattern)(value, name);
  return isRecord(value) ? fields({ lastOps: integer })(value, name) : allOrNone(value, name);
}
