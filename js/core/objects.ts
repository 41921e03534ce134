import { OntrainError } from "../errors.js";
import type { NativeAdapter, NativeSession, NativeState } from "./native.js";

/** What one id holds. A session's id also stands for its state. */
interface Held {
  session?: NativeSession;
  state?: NativeState;
  adapter?: NativeAdapter;
}

/** The native objects behind the ids that the caller's side hands out. */
export class Objects {
  readonly #held = new Map<number, Held>();

  add(id: number, held: Held): void {
    this.#held.set(id, { ...this.#held.get(id), ...held });
  }

  get<K extends keyof Held>(id: number, kind: K): NonNullable<Held[K]> {
    const object = this.#held.get(id)?.[kind];
    if (!object) throw new OntrainError("RELEASED", `This ${kind} has been released. Create a new one.`);
    return object;
  }

  release(id: number): void {
    for (const object of Object.values(this.#held.get(id) ?? {}) as Required<Held>[keyof Held][]) object.delete();
    this.#held.delete(id);
  }
}

type Methods<T> = { [K in keyof T]: T[K] extends (...args: infer A) => infer R ? { args: A; result: R } : never };

/** Makes core methods that only look up an id and call the native method of the same name. */
export function forwarder<T>(find: (id: number) => T) {
  return <K extends keyof T>(name: K) =>
    (id: number, ...args: Methods<T>[K]["args"]): Methods<T>[K]["result"] => {
      const object = find(id);
      return (object[name] as (...args: unknown[]) => never).apply(object, args);
    };
}
