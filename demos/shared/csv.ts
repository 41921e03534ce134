// Reads a table as people and spreadsheets really save one.
import Papa from "papaparse";

export interface Table {
  columns: string[];
  rows: string[][];
}

const MAX_BYTES = 20e6;
const DELIMITERS = [",", ";", "\t", "|"];

/** UTF-8 or UTF-16, with or without a byte-order mark; failing those, Windows-1252. Lines end in "\n". */
export function decodeText(bytes: Uint8Array): string {
  if (bytes.length > MAX_BYTES) throw new Error(`This demo reads files of up to ${MAX_BYTES / 1e6} MB.`);
  const start = String.fromCharCode(...bytes.subarray(0, 4));
  if (start === "PK\x03\x04" || start === "\xd0\xcf\x11\xe0") {
    throw new Error("This is a spreadsheet or an archive. Save it as CSV first.");
  }
  const zeros = (parity: number): number => bytes.filter((byte, at) => byte === 0 && at % 2 === parity).length;
  let encoding = "utf-8";
  if (start.startsWith("\xff\xfe") || zeros(1) > bytes.length / 4) encoding = "utf-16le";
  else if (start.startsWith("\xfe\xff") || zeros(0) > bytes.length / 4) encoding = "utf-16be";

  let text: string;
  try {
    text = new TextDecoder(encoding, { fatal: true }).decode(bytes);
  } catch {
    text = new TextDecoder("windows-1252").decode(bytes);
  }
  if (text.includes("\0")) throw new Error("This is not a text file. Save the table as CSV first.");
  return text.replaceAll(/\r+\n?/g, "\n");
}

/** Without invisible characters, and with each run of white space as one space. */
export function tidy(cell: string): string {
  return cell
    .normalize("NFC")
    .replaceAll(/[\u200b\ufeff]/g, "")
    .replaceAll(/\s+/g, " ")
    .trim();
}

interface Reading {
  /** Those that are not blank, each with its row in a spreadsheet. */
  rows: { cells: string[]; number: number }[];
  /** The commonest number of cells up to the last filled one, and the rows that have it. */
  width: number;
  agreeing: number;
  badQuoteRow: number | undefined;
}

function read(text: string, delimiter: string): Reading {
  // A space before an opening quote would make the quote part of the cell.
  const spacedQuote = new RegExp(`("(?:[^"]|"")*")|([${delimiter}]) +(?=")`, "g");
  const { data, errors } = Papa.parse<string[]>(text.replaceAll(spacedQuote, "$1$2"), { delimiter, newline: "\n" });
  const rows = data
    .map((row, index) => {
      const cells = row.map(tidy);
      return { cells: cells.slice(0, cells.findLastIndex(Boolean) + 1), number: index + 1 };
    })
    .filter(({ cells }) => cells.length > 0);
  const widths = new Map<number, number>();
  for (const { cells } of rows) if (cells.length > 1) widths.set(cells.length, (widths.get(cells.length) ?? 0) + 1);
  const [width = 0, agreeing = 0] = [...widths].toSorted((a, b) => b[1] - a[1])[0] ?? [];
  const badQuote = errors.find(({ type }) => type === "Quotes");
  return { rows, width, agreeing, badQuoteRow: badQuote && (badQuote.row ?? 0) + 1 };
}

/** Finds the separator and the header, past any title above it. Blank rows and repeats of the header are left out. */
export function parseTable(text: string): Table {
  const lines = text.replace(/^"?sep=.*/i, "");
  const [best] = DELIMITERS.map((delimiter) => read(lines, delimiter)).toSorted((a, b) => b.agreeing - a.agreeing);
  if (!best || best.agreeing < 2) {
    throw new Error("This file has no table: it needs a header and two columns, split by commas, semicolons or tabs.");
  }
  if (best.badQuoteRow) throw new Error(`Row ${best.badQuoteRow} has a quotation mark that does not match up.`);

  const [header, ...body] = best.rows.slice(best.rows.findIndex(({ cells }) => cells.length >= best.width));
  const columns = header?.cells ?? [];
  const tooLong = body.find(({ cells }) => cells.length > columns.length);
  if (tooLong) {
    throw new Error(
      `Row ${tooLong.number} has ${tooLong.cells.length} cells, but the header in row ${header?.number} has ` +
        `${columns.length}. Put quotation marks around text that contains the separator.`,
    );
  }
  return {
    columns: columns.map((name, index) => name || `Column ${index + 1}`),
    rows: body.map(({ cells }) => cells).filter((cells) => cells.join("\n") !== columns.join("\n")),
  };
}
