// The axes whose sizes a model leaves open.
import type { ModelDescription, ValueInfo } from "ontrain";
import { hasChannelsLast } from "../shared/channels.js";

/** By the name of an axis. Axes without a name have nothing in common, so each is named for its place. */
export type Sizes = Record<string, number>;

// To try in turn, since a file does not say how many positions a model has, or how little sound it can do with.
const USUAL = {
  tokens: [64, 32, 16, 8, 4, 2],
  pixels: [224, 256, 64, 32, 224, 28],
  channels: [3, 3, 3, 3, 1, 1],
  others: [64, 16_000, 32, 16, 8, 4],
};

function nameOf(input: ValueInfo, axis: number): string {
  return input.dims[axis] === "?" ? `${input.name}, axis ${axis}` : String(input.dims[axis]);
}

export function shapeOf(input: ValueInfo, sizes: Sizes): number[] {
  return input.dims.map((dim, axis) => (typeof dim === "number" ? dim : sizes[nameOf(input, axis)]!));
}

/** The likeliest first. */
export function sizesToTry(inputs: readonly ValueInfo[], description: ModelDescription): Sizes[] {
  function usualSize(input: ValueInfo, axis: number, turn: number): number {
    const { name, type, dims } = input;
    if (axis === description.inputs.find((known) => known.name === name)?.batchAxis) return 8;
    if (type !== "float32") return USUAL.tokens[turn]!;
    if (dims.length !== 4) return USUAL.others[turn]!;
    return axis === (hasChannelsLast(dims) ? 3 : 1) ? USUAL.channels[turn]! : USUAL.pixels[turn]!;
  }
  return USUAL.tokens.map((_, turn) => {
    const sizes: Sizes = {};
    for (const input of inputs) {
      for (const [axis, dim] of input.dims.entries()) {
        if (typeof dim === "string") sizes[nameOf(input, axis)] ??= usualSize(input, axis, turn);
      }
    }
    return sizes;
  });
}
