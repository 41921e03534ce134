import { parseTable, tidy } from "../shared/csv.js";

export interface Pair {
  question: string;
  answer: string;
}

const MARKER = /^\s*(?:\d+[.)]\s*)?(q|question|a|answer)\s*[:：]/i;

/** Reads lines that begin with "Q:" and "A:". Other lines continue the one before. */
export function parsePairs(text: string): Pair[] {
  const entries: { isQuestion: boolean; text: string; line: number }[] = [];
  for (const [index, line] of text.split("\n").entries()) {
    const [marker, kind] = MARKER.exec(line) ?? [];
    const last = entries.at(-1);
    if (marker && kind)
      entries.push({ isQuestion: /^q/i.test(kind), text: line.slice(marker.length), line: index + 1 });
    else if (last) last.text += ` ${line}`;
    else if (tidy(line)) throw new Error(`Line ${index + 1} should begin with “Q:”.`);
  }
  const pairs: Pair[] = [];
  for (const [index, entry] of entries.entries()) {
    const partner = entries[index + (entry.isQuestion ? 1 : -1)];
    if (!tidy(entry.text)) throw new Error(`Line ${entry.line} has nothing after its colon.`);
    if (partner?.isQuestion !== !entry.isQuestion) {
      throw new Error(
        `Line ${entry.line} has ${entry.isQuestion ? "a question without an answer" : "an answer without a question"}.`,
      );
    }
    if (entry.isQuestion) pairs.push({ question: tidy(entry.text), answer: tidy(partner.text) });
  }
  if (pairs.length === 0) throw new Error("Give it at least one question and its answer.");
  return pairs;
}

/** A file's text in the form that parsePairs reads. A table needs columns named for questions and answers. */
export function asPairsText(text: string): string {
  if (text.split("\n").some((line) => MARKER.test(line))) return text;
  const { columns, rows } = parseTable(text);
  const named = [/^(q|questions?|prompts?)$/i, /^(a|answers?|responses?)$/i].map((name) =>
    columns.findIndex((column) => name.test(column)),
  );
  if (named.includes(-1)) {
    throw new Error(`Name two columns “question” and “answer”. This table's header is: ${columns.join(", ")}.`);
  }
  const [question = 0, answer = 1] = named;
  return rows.map((row) => `Q: ${row[question] ?? ""}\nA: ${row[answer] ?? ""}\n`).join("\n");
}
