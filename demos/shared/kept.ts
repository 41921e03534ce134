// What the demos keep on the device. All the tabs of a demo show the same.
import { openDB } from "idb";
import { act, attempt } from "./page.js";

const database = openDB("ontrain-demos", 1, { upgrade: (created) => created.createObjectStore("kept") });

export class Kept<T> {
  readonly #key: string;
  readonly #otherTabs: BroadcastChannel;
  #show: ((value: T | undefined) => unknown) | undefined;
  #shown = Promise.resolve();

  constructor(key: string) {
    this.#key = key;
    this.#otherTabs = new BroadcastChannel(key);
    this.#otherTabs.onmessage = () => this.#refresh();
  }

  async get(): Promise<T | undefined> {
    return (await database).get("kept", this.#key) as Promise<T | undefined>;
  }

  set(value: T | undefined): Promise<void> {
    return this.update(() => value);
  }

  /** No other change comes between the reading and the writing. It resolves once the new value is shown. */
  async update(edit: (value: T | undefined) => T | undefined): Promise<void> {
    const { store, done } = (await database).transaction("kept", "readwrite");
    const earlier = (await store.get(this.#key)) as T | undefined;
    await Promise.all([store.put(edit(earlier), this.#key), done]);
    this.#otherTabs.postMessage(undefined);
    await this.#refresh();
  }

  /** Calls `show` now and after each change, never twice at once. */
  watch(show: (value: T | undefined) => unknown): void {
    this.#show = show;
    void this.#refresh();
  }

  #refresh(): Promise<void> {
    return (this.#shown = this.#shown.then(() => attempt(async () => this.#show?.(await this.get()))));
  }
}

/** Keeps what is typed in a field. Gives a function that replaces it. */
export function keepText(field: HTMLTextAreaElement, key: string, sample: string, changed: () => unknown) {
  const load = (): unknown => (field.value = localStorage.getItem(key) ?? sample);
  const save = (text: string): void => act(() => (localStorage.setItem(key, text), changed()));
  load();
  field.addEventListener("input", () => save(field.value));
  addEventListener("storage", (event) => {
    if (event.key === key) void attempt(() => (load(), changed()));
  });
  return (text: string): void => save((field.value = text));
}
