// Collects the user's pictures from folders and the camera, and keeps them over reloads.
import { element, find } from "../shared/dom.js";
import { onFiles, type PickedFile } from "../shared/files.js";
import { count } from "../shared/format.js";
import { kept } from "../shared/kept.js";
import { attempt, onAction } from "../shared/page.js";
import { draw, type Picture, pictureFrom } from "./pictures.js";

const MAX_PICTURES = 2000;
const saved = kept<Picture[]>("images");

async function readFolders(files: readonly PickedFile[]): Promise<Picture[]> {
  const visible = files.filter(({ file }) => !file.name.startsWith("."));
  if (visible.length > MAX_PICTURES) throw new Error(`This demo takes up to ${count(MAX_PICTURES, "picture")}.`);
  const pictures: Picture[] = [];
  const unreadable: string[] = [];
  for (const { file, folder } of visible) {
    if (folder === undefined) throw new Error(`Put “${file.name}” in a folder that is named after its class.`);
    await pictureFrom(file, folder).then(
      (picture) => pictures.push(picture),
      () => unreadable.push(file.name),
    );
  }
  find("p", "skipped").textContent =
    unreadable.length > 0
      ? `Left out ${count(unreadable.length, "file")} that this browser cannot read as a picture, such as “${unreadable[0]}”.`
      : "";
  return pictures;
}

/** The first use starts the camera, and each later one takes a picture. */
async function useCamera(): Promise<Picture | undefined> {
  const video = find("video", "camera");
  if (video.srcObject) {
    const label = find("input", "class-name").value.trim();
    if (!label) throw new Error("Name the class that this picture shows.");
    return pictureFrom(video, label);
  }
  try {
    video.srcObject = await navigator.mediaDevices.getUserMedia({ video: true });
  } catch {
    throw new Error("The camera did not start. Check that there is one, and that this page is allowed to use it.");
  }
  video.hidden = false;
  await video.play();
  find("button", "shoot").textContent = "Take a picture";
  return undefined;
}

/** Gives a function for the pictures as they are now. `changed` is called before they change. */
export function collectPictures(changed: () => Promise<void>): () => Promise<Picture[]> {
  const current = async (): Promise<Picture[]> => (await saved.get()) ?? [];

  async function update(edit: (pictures: Picture[]) => Picture[]): Promise<void> {
    const pictures = edit(await current());
    if (pictures.length > MAX_PICTURES) throw new Error(`This demo takes up to ${count(MAX_PICTURES, "picture")}.`);
    await changed();
    await saved.set(pictures);
    await show(pictures);
  }

  async function show(pictures: Picture[]): Promise<void> {
    const rows = [...new Set(pictures.map(({ label }) => label))].map(async (name) => {
      const own = pictures.filter(({ label }) => label === name);
      const thumbnails = await Promise.all(own.slice(-3).map(async (picture) => (await draw(picture, 72)).canvas));
      const remove = element("button", { ariaLabel: `Remove ${name}` }, "Remove");
      onAction(remove, () => update((all) => all.filter(({ label }) => label !== name)));
      return element("li", {}, ...thumbnails, element("span", {}, `${name} · ${own.length}`), remove);
    });
    find("ul", "classes").replaceChildren(...(await Promise.all(rows)));
  }

  onFiles(find("input", "folders"), async (files) => {
    const added = await readFolders(files);
    await update((pictures) => [...pictures, ...added]);
  });
  onAction(find("form", "capture"), async () => {
    const picture = await useCamera();
    if (picture) await update((pictures) => [...pictures, picture]);
  });
  attempt(async () => show(await current()));
  return current;
}
