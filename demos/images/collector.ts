// Collects the visitor's pictures from folders, files and the camera.
import { showClasses } from "../shared/class-list.js";
import { find } from "../shared/dom.js";
import { withOneSpelling } from "../shared/examples.js";
import { onFiles, type PickedFile } from "../shared/files.js";
import { count, quote, tidy } from "../shared/format.js";
import { Kept } from "../shared/kept.js";
import { onAction } from "../shared/page.js";
import { Problem } from "../shared/problem.js";
import { cameraView } from "./camera.js";
import { classesOf, isHidden } from "./folders.js";
import { blobOf, draw, jpegOf, type Picture } from "./pictures.js";

const MAX_PICTURES = 2000;
const note = find("p", "read");

export const keptPictures = new Kept<Picture[]>("images");

function checkCount(pictures: number): void {
  if (pictures > MAX_PICTURES) throw new Problem(`This demo takes up to ${count(MAX_PICTURES, "picture")}.`);
}

function add(pictures: readonly Picture[]): Promise<void> {
  return keptPictures.update((earlier = []) => {
    checkCount(earlier.length + pictures.length);
    return withOneSpelling([...earlier, ...pictures]);
  });
}

function typedClass(): string {
  const label = tidy(find("input", "class-name").value);
  if (!label) throw new Problem("Name the class that these pictures show, or drop a folder that has its name.");
  return label;
}

async function addFiles(picked: readonly PickedFile[]): Promise<void> {
  const visible = picked.filter(({ file, folders }) => !isHidden([...folders.slice(1), file.name]));
  const candidates = visible.filter(({ file }) => file.type.startsWith("image/"));
  checkCount(candidates.length);
  const pathOf = ({ file, folders }: PickedFile): string => [...folders, file.name].join("/");
  candidates.sort((a, b) => pathOf(a).localeCompare(pathOf(b), undefined, { numeric: true }));
  const areLoose = candidates.every(({ folders }) => folders.length === 0);
  const labels = areLoose ? candidates.map(typedClass) : classesOf(candidates.map(({ folders }) => folders));
  const unreadable = visible.filter(({ file }) => !file.type.startsWith("image/")).map(({ file }) => file.name);
  const [pictures, strays]: [Picture[], string[]] = [[], []];
  for (const [index, { file }] of candidates.entries()) {
    note.textContent = `Reading picture ${index + 1} of ${candidates.length}…`;
    const [label, jpeg] = [tidy(labels[index] ?? ""), await jpegOf(file).catch(() => undefined)];
    if (label && jpeg) pictures.push({ label, jpeg });
    else (jpeg ? strays : unreadable).push(file.name);
  }
  note.textContent = "";
  await add(pictures);
  const leftOut = (names: string[], cause: string): string =>
    names[0] ? ` Left out ${count(names.length, "file")} ${cause}, such as ${quote(names[0])}.` : "";
  note.textContent =
    `Added ${count(pictures.length, "picture")}.` +
    leftOut(strays, "outside the classes' folders") +
    leftOut(unreadable, "that this browser cannot read as a picture");
}

export function collectPictures(changed: () => unknown): void {
  for (const id of ["folders", "photos"]) onFiles(find("input", id), addFiles);
  onAction(find("form", "capture"), async () => {
    const view = cameraView();
    if (view) await add([{ label: typedClass(), jpeg: await jpegOf(view) }]);
  });
  keptPictures.watch(async (pictures = []) => {
    await showClasses(keptPictures, pictures, async (picture) => (await draw(blobOf(picture), 72)).canvas);
    await changed();
  });
}
