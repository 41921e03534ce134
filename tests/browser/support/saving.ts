// Checkpoints whose every weight follows from one number, so that a mixed or damaged one shows.
import type { TrainingSession } from "ontrain";
import type { Page } from "playwright-core";

interface Saving {
  session: Promise<TrainingSession>;
  save(location: string, mark: number): Promise<void>;
  /** Gives the mark of a whole checkpoint, and throws for any other. */
  load(location: string): Promise<number>;
  /** The library's store of chunks, in a transaction that may write. */
  chunkStore(): Promise<IDBObjectStore>;
  settled<T>(request: IDBRequest<T>): Promise<T>;
  /** The number of saves, whole or not, that have chunks. */
  generations(): Promise<number>;
}

declare global {
  const saving: Saving;
}

/** Runs in the page, and gives it the global `saving`. The default size makes three chunks. */
export function installSaving(classes = 150_000): void {
  // Noise, since Chromium compresses what it stores.
  const weightAt = (index: number, mark: number): number => Math.imul(index + mark, 0x9e3779b1) >> 8;
  const helper: Saving = {
    session: ontrain.TrainingSession.create({ model: "/tests/fixtures/basic/mlp.onnx", head: { classes } }),
    async save(location, mark) {
      const { checkpointState: state, parameters } = await this.session;
      const { dims } = parameters.find(({ name }) => name === "head.weight")!;
      const data = new Float32Array(dims[0]! * dims[1]!);
      for (let index = 0; index < data.length; index++) data[index] = weightAt(index, mark);
      await state.updateParameter("head.weight", ontrain.tensor(data, dims));
      await state.addProperty("mark", mark);
      dispatchEvent(new Event("saving"));
      await state.save(location);
    },
    async load(location) {
      const state = await ontrain.CheckpointState.load(location);
      const [mark, { data }] = [Number(await state.getProperty("mark")), await state.getParameter("head.weight")];
      await state.release();
      if ((data as Float32Array).every((value, index) => value === weightAt(index, mark))) return mark;
      throw new Error(`The checkpoint marked ${mark} has other weights`);
    },
    async chunkStore() {
      return (await this.settled(indexedDB.open("ontrain"))).transaction("chunks", "readwrite").objectStore("chunks");
    },
    settled: (request) =>
      new Promise((resolve, reject) => {
        request.onsuccess = () => resolve(request.result);
        request.onerror = () => reject(request.error!);
      }),
    async generations() {
      const keys = (await this.settled((await this.chunkStore()).getAllKeys())) as [string, number][];
      return new Set(keys.map(([generation]) => generation)).size;
    },
  };
  Object.assign(globalThis, { saving: helper });
}

export async function equip(page: Page, classes?: number): Promise<Page> {
  await page.evaluate(installSaving, classes);
  return page;
}

export function generationsIn(page: Page): Promise<number> {
  return page.evaluate(() => saving.generations());
}
