// Keeps a demo's inputs on the device, so that a run can be resumed after a reload.
import { openDB } from "idb";

const database = openDB("ontrain-demos", 1, { upgrade: (created) => created.createObjectStore("kept") });

export interface Kept<T> {
  get(): Promise<T | undefined>;
  set(value: T | undefined): Promise<unknown>;
}

export function kept<T>(key: string): Kept<T> {
  return {
    get: async () => (await database).get("kept", key) as Promise<T | undefined>,
    set: async (value) => (await database).put("kept", value, key),
  };
}
