// The visitor's table: what was understood of it, and the settings that correct that.
import { element, find, table } from "../shared/dom.js";
import { checkClasses, groupBy } from "../shared/examples.js";
import { onFiles, readText } from "../shared/files.js";
import { count, quote } from "../shared/format.js";
import { Kept } from "../shared/kept.js";
import { act, onAction } from "../shared/page.js";
import { Problem } from "../shared/problem.js";
import { type Example, type Layout, type Reading, readTable, TOP_ROWS } from "./reading.js";
import sample from "./sample.csv?raw";

interface Choice extends Partial<Layout> {
  name: string;
  bytes: ArrayBuffer;
  encoding?: string;
  /** Whether the visitor has answered the questions with a yes. */
  isAccepted?: boolean;
}

const SAMPLE: Choice = { name: "The sample", bytes: new TextEncoder().encode(sample).buffer };
const kept = new Kept<Choice>("table");

async function read(choice: Choice): Promise<Reading> {
  const reading = readTable(await readText(new Blob([choice.bytes]), choice.encoding), choice);
  return choice.isAccepted ? { ...reading, questions: [] } : reading;
}

async function show(choice = SAMPLE): Promise<void> {
  const { rows, examples, leftOut, questions, ...layout } = await read(choice);
  const top = rows.slice(0, TOP_ROWS);
  const columns = Array.from({ length: Math.max(2, ...top.map(({ length }) => length)) }, (_, column) => column);
  const headerOptions = top.map((row, index) => new Option(row.join(" | ").slice(0, 60), String(index)));
  find("select", "headerRow").replaceChildren(new Option("None", "-1"), ...headerOptions);
  for (const id of ["textColumn", "labelColumn"]) {
    const nameOf = (column: number): string => rows[layout.headerRow]?.[column] || `Column ${column + 1}`;
    find("select", id).replaceChildren(...columns.map((column) => new Option(nameOf(column), String(column))));
  }
  for (const [id, value] of Object.entries({ ...layout, encoding: choice.encoding ?? "utf-8" })) {
    find("select", id).value = String(value);
  }

  const labels = [...groupBy(examples, ({ label }) => label)].map(([label, { length }]) => `${quote(label)} ${length}`);
  find("p", "summary").textContent =
    `${choice.name}: ${count(examples.length, "example")} with ${count(labels.length, "label")}` +
    (labels.length > 0 ? ` (${labels.slice(0, 8).join(", ")}${labels.length > 8 ? ", …" : ""}).` : ".") +
    (leftOut > 0 ? ` ${count(leftOut, "row")} gave no example.` : "");
  find("ul", "questions").replaceChildren(...questions.map((question) => element("li", {}, question)));
  find("div", "doubts").hidden = questions.length === 0;
  const firstRows = examples.slice(0, 50).map(({ label, text }) => [label, text]);
  find("div", "preview").replaceChildren(table(["Label", "Text"], firstRows));
}

function change({ id, value }: HTMLSelectElement): Promise<void> {
  const setting = { [id]: ["separator", "encoding"].includes(id) ? value : Number(value) };
  return kept.update(({ name, bytes, encoding, ...layout } = SAMPLE) => ({
    // Another separator makes other rows and columns.
    ...(id === "separator" ? {} : layout),
    name,
    bytes,
    encoding,
    ...setting,
    isAccepted: false,
  }));
}

export async function currentExamples(): Promise<Example[]> {
  const { examples, questions, textColumn, labelColumn } = await read((await kept.get()) ?? SAMPLE);
  if (textColumn === labelColumn) throw new Problem("Pick different columns for the text and the label.");
  if (questions[0]) throw new Problem(`Settle this first, under “Examples”. ${questions[0]}`);
  return checkClasses(examples);
}

export function pickExamples(changed: () => unknown): void {
  onFiles(find("input", "file"), async ([{ file }]) => {
    const [{ rows, examples }, earlier] = [readTable(await readText(file)), await kept.get()];
    if (rows.length < 2) throw new Problem(`${quote(file.name)} is no table: it needs a row for each example.`);
    const question = `No examples were found in ${quote(file.name)}. Take it in place of your table all the same?`;
    if (earlier && examples.length === 0 && !confirm(question)) return;
    await kept.set({ name: file.name, bytes: await file.arrayBuffer() });
  });
  onAction(find("button", "sample"), () => kept.set(undefined));
  onAction(find("button", "accept"), () => kept.update((choice = SAMPLE) => ({ ...choice, isAccepted: true })));
  find("form", "settings").addEventListener("change", ({ target }) => act(() => change(target as HTMLSelectElement)));
  kept.watch(async (choice) => {
    await show(choice);
    await changed();
  });
}
