import Papa from "papaparse";
import { tidy } from "./format.js";

export interface Table {
  /** Without the blank ones. */
  rows: string[][];
  separator: string;
  /** The row with the first quotation mark that does not match up. */
  misquoted: string[] | undefined;
}

/** Without a `separator`, Papa Parse guesses it. */
export function splitTable(text: string, separator?: string): Table {
  const options = { delimiter: separator, comments: "sep=", skipEmptyLines: "greedy" } as const;
  const { data, errors, meta } = Papa.parse<string[]>(text.replaceAll(/\r\n?/g, "\n"), options);
  const rows = data.map((row) => row.map(tidy));
  const isMisquoted = errors.some(({ type }) => type === "Quotes");
  const misquoted = isMisquoted ? (rows.find((_, index) => /\n/.test(data[index]!.join())) ?? rows.at(-1)) : undefined;
  return { rows, separator: meta.delimiter, misquoted };
}

/** A separator in a text without quotation marks pushes the rest of its row past the header's last cell. */
export function overflows(row: readonly string[], header: readonly string[]): boolean {
  return row.slice(header.length).some(Boolean);
}
