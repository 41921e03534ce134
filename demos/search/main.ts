import { CheckpointState } from "ontrain";
import { backendField } from "../shared/backend.js";
import { element, find } from "../shared/dom.js";
import { showDownloads } from "../shared/downloads.js";
import { count, tidy } from "../shared/format.js";
import { keepText, Kept } from "../shared/kept.js";
import { countCut, CUT, minilmCode } from "../shared/minilm.js";
import { onAction } from "../shared/page.js";
import { Problem } from "../shared/problem.js";
import { Progress } from "../shared/progress.js";
import { type Click, Engine, LOCATION } from "./engine.js";
import sample from "./sample.txt?raw";

const MAX_NOTES = 1000;
const [SHOWN, RIVALS] = [20, 4];

const USAGE = `${minilmCode("search.onnx")}

// In an application, keep each note's embedding.
export async function bestNote(query, notes) {
  const [wanted, scores] = [(await run(query)).embedding.data, []];
  for (const note of notes) scores.push((await run(note)).embedding.data.reduce((sum, x, i) => sum + x * wanted[i], 0));
  return notes[scores.indexOf(Math.max(...scores))];
}`;

const editor = find("textarea", "notes");
const found = find("ol", "found");
const progress = new Progress();
const clicks = new Kept<Click[]>("search/clicks");
let opened: { engine: Engine; version: string } | undefined;

function currentNotes(): string[] {
  const notes = [...new Set(editor.value.split("\n").map(tidy))].filter(Boolean);
  if (notes.length >= 2 && notes.length <= MAX_NOTES) return notes;
  throw new Problem(`This demo searches from 2 to ${count(MAX_NOTES, "note")}, and you have ${notes.length}.`);
}

/** Changes when any tab learns or forgets, and with the choice of where to compute. */
async function currentVersion(): Promise<string> {
  const saved = (await CheckpointState.list()).find(({ location }) => location === LOCATION);
  return JSON.stringify([saved, find("select", "backend").value]);
}

/** Runs a task on an engine that is up to date, while no other tab does. */
function withEngine(task: (engine: Engine, signal: AbortSignal) => Promise<unknown>): Promise<boolean> {
  return progress.run((signal) =>
    navigator.locks.request(LOCATION, { signal }, async () => {
      if (opened?.version !== (await currentVersion())) {
        await opened?.engine.session.release();
        opened = undefined;
      }
      const current = (opened ??= { engine: await Engine.open({ progress, signal }), version: "" });
      await task(current.engine, signal).finally(async () => (current.version = await currentVersion()));
    }),
  );
}

async function search(query: string, engine: Engine, signal: AbortSignal): Promise<string[]> {
  progress.say("Searching…");
  const text = editor.value;
  const ranked = await engine.rank(query, currentNotes(), signal);
  if (editor.value !== text) return search(query, engine, signal);
  const items = ranked.slice(0, SHOWN).map((note) => {
    const button = element("button", {}, note);
    onAction(button, () => choose({ query, note, rivals: ranked.filter((other) => other !== note).slice(0, RIVALS) }));
    return element("li", {}, button);
  });
  found.replaceChildren(...items);
  const cut = countCut(engine.tokenizer, ranked);
  find("p", "cut").textContent = cut > 0 ? `Of ${count(cut, "note")}, ${CUT}.` : "";
  progress.say("Click the note that you meant.");
  return ranked;
}

async function choose(click: Click): Promise<void> {
  found.inert = true;
  await withEngine(async (engine, signal) => {
    // The latest click on a query stands: an earlier one would pull the other way.
    await clicks.update((earlier = []) => [...earlier.filter(({ query }) => query !== click.query), click]);
    await engine.learn((await clicks.get())!, { progress, signal });
    const place = (await search(click.query, engine, signal)).indexOf(click.note) + 1;
    progress.say(place > 1 ? `Your note is now number ${place}. Click it again to teach more.` : "Learned, and kept.");
  }).finally(() => (found.inert = false));
}

async function exportModel(): Promise<BlobPart | undefined> {
  let model: BlobPart | undefined;
  await withEngine(async ({ session }) => {
    model = await session.exportModelForInferencing(["embedding"]);
    progress.say("");
  });
  return model;
}

async function forget(): Promise<void> {
  await navigator.locks.request(LOCATION, () => Promise.all([CheckpointState.remove(LOCATION), clicks.set(undefined)]));
  found.replaceChildren();
  progress.say("");
}

const form = find("form", "search");
form.append(progress.stopButton);
form.after(progress.view);
find("button", "forget").after(backendField);
keepText(editor, "demo/search/notes", sample, () => found.replaceChildren());
onAction(form, () => {
  const query = tidy(find("input", "query").value);
  return query && withEngine((engine, signal) => search(query, engine, signal));
});
onAction(
  find("button", "forget"),
  () => confirm("Forget all that your clicks have taught it?") && progress.run(forget),
);
clicks.watch((all = []) => {
  find("p", "learned").textContent =
    all.length > 0 ? `Your choices for ${count(all.length, "search", "searches")}.` : "Nothing yet.";
  find("button", "forget").disabled = all.length === 0;
  const usage = { title: "Run it in onnxruntime-web", code: USAGE };
  showDownloads(all.length > 0 ? [{ fileName: "search.onnx", contents: exportModel, usage }] : []);
});
