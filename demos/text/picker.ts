// The file and the columns that the user has picked, kept over reloads.
import { decodeText, parseTable, type Table } from "../shared/csv.js";
import { find, table } from "../shared/dom.js";
import { onFiles } from "../shared/files.js";
import { count } from "../shared/format.js";
import { kept } from "../shared/kept.js";
import { attempt, onAction } from "../shared/page.js";
import { type Columns, type Example, examplesOf, guessColumns } from "./examples.js";
import sampleText from "./sample.csv?raw";

interface Choice {
  fileName: string;
  table: Table;
  columns: Columns;
}

const saved = kept<Choice>("text");
const selects = { text: find("select", "text-column"), label: find("select", "label-column") };

function choiceFrom(fileName: string, text: string): Choice {
  const parsed = parseTable(text);
  return { fileName, table: parsed, columns: guessColumns(parsed) };
}

async function currentChoice(): Promise<Choice> {
  return (await saved.get()) ?? choiceFrom("sample.csv", sampleText);
}

function show(choice: Choice): void {
  for (const role of ["text", "label"] as const) {
    selects[role].replaceChildren(...choice.table.columns.map((name) => new Option(name)));
    selects[role].selectedIndex = choice.columns[role];
  }
  const examples = examplesOf(choice.table, choice.columns);
  const labels = new Set(examples.map(({ label }) => label)).size;
  const skipped = choice.table.rows.length - examples.length;
  find("p", "summary").textContent =
    `${choice.fileName}: ${count(examples.length, "example")} with ${count(labels, "label")}.` +
    (skipped > 0 ? ` Left out for lack of a text or a label: ${count(skipped, "row")}.` : "");
  const firstRows = examples.slice(0, 50).map(({ label, text }) => [label, text]);
  find("div", "preview").replaceChildren(table(["Label", "Text"], firstRows));
}

/** Gives a function for the examples as they are now. `changed` is called before they change. */
export function pickExamples(changed: () => Promise<void>): () => Promise<Example[]> {
  async function choose(choice: Choice): Promise<void> {
    await changed();
    await saved.set(choice);
    show(choice);
  }
  onFiles(find("input", "file"), async ([{ file }]) =>
    choose(choiceFrom(file.name, decodeText(new Uint8Array(await file.arrayBuffer())))),
  );
  onAction(find("button", "sample"), () => choose(choiceFrom("sample.csv", sampleText)));
  for (const select of Object.values(selects)) {
    select.addEventListener("change", () => {
      const columns = { text: selects.text.selectedIndex, label: selects.label.selectedIndex };
      attempt(async () => choose({ ...(await currentChoice()), columns }));
    });
  }
  attempt(async () => show(await currentChoice()));

  return async () => {
    const choice = await currentChoice();
    if (choice.columns.text === choice.columns.label)
      throw new Error("Pick different columns for the text and the label.");
    return examplesOf(choice.table, choice.columns);
  };
}
