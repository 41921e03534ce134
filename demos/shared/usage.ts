// Parts of the code that comes with the downloads.

/** A value as one would type it in JavaScript. */
export function literal(value: unknown): string {
  if (Array.isArray(value)) return `[${value.map(literal).join(", ")}]`;
  if (typeof value !== "object" || value === null) return JSON.stringify(value);
  const fields = Object.entries(value).map(
    ([key, each]) => `${/^[a-z_]\w*$/i.test(key) ? key : literal(key)}: ${literal(each)}`,
  );
  return `{ ${fields.join(", ")} }`;
}

export const BEST_CLASS = "classes[logits.data.indexOf(Math.max(...logits.data))]";
