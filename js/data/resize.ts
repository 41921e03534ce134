// Resizes a part of a picture as Pillow does: the filter widens as the picture shrinks, so fine patterns do not alias.
import type { Pixels } from "./pictures.js";

export const FILTERS = {
  bilinear: { reach: 1, weight: (x: number) => 1 - x },
  // Keys's cubic, with a = -0.5.
  bicubic: {
    reach: 2,
    weight: (x: number) => (x < 1 ? (1.5 * x - 2.5) * x * x + 1 : ((2.5 - 0.5 * x) * x - 4) * x + 2),
  },
};

type Filter = (typeof FILTERS)[keyof typeof FILTERS];

/** A stretch of one axis, in shares of the whole. With `to` below `from` it is mirrored. */
export interface Span {
  from: number;
  to: number;
}

/** The first old pixel that a new one is made of, and the weights from there on. */
interface Taps {
  first: number;
  weights: number[];
}

function tapsOf({ from, to }: Span, length: number, count: number, { reach, weight }: Filter): Taps[] {
  const step = ((to - from) * length) / count;
  const width = Math.max(Math.abs(step), 1);
  return Array.from({ length: count }, (_, index) => {
    const centre = from * length + (index + 0.5) * step;
    const first = Math.max(Math.round(centre - reach * width), 0);
    const weights = [];
    for (let at = first; at < Math.min(Math.round(centre + reach * width), length); at++) {
      weights.push(weight(Math.min(Math.abs(at + 0.5 - centre) / width, reach)));
    }
    const sum = weights.reduce((total, each) => total + each);
    return { first, weights: weights.map((each) => each / sum) };
  });
}

/** Resizes `height` rows from `top` on, and gives them as RGB columns. So a second pass does the other axis. */
function pass({ data, width, height: all }: Pixels, columns: Taps[], top = 0, height = all): Pixels {
  const channels = data.length / (width * all);
  const next = channels === 1 ? 0 : 1;
  const turned = new Uint8ClampedArray(3 * columns.length * height);
  for (let y = 0; y < height; y++) {
    let to = 3 * y;
    for (const { first, weights } of columns) {
      let red = 0;
      let green = 0;
      let blue = 0;
      for (let tap = 0, at = ((top + y) * width + first) * channels; tap < weights.length; tap++, at += channels) {
        const weight = weights[tap] as number;
        red += weight * (data[at] as number);
        green += weight * (data[at + next] as number);
        blue += weight * (data[at + 2 * next] as number);
      }
      turned[to] = red;
      turned[to + 1] = green;
      turned[to + 2] = blue;
      to += 3 * height;
    }
  }
  return { data: turned, width: height, height: columns.length };
}

/** Gives RGB bytes, row by row. It ignores alpha. */
export function resize(
  pixels: Pixels,
  part: { x: Span; y: Span },
  { width, height }: { width: number; height: number },
  filter: Filter,
): Pixels["data"] {
  const rows = tapsOf(part.y, pixels.height, height, filter);
  const top = Math.min(...rows.map(({ first }) => first));
  const bottom = Math.max(...rows.map(({ first, weights }) => first + weights.length));
  const narrowed = pass(pixels, tapsOf(part.x, pixels.width, width, filter), top, bottom - top);
  return pass(
    narrowed,
    rows.map(({ first, weights }) => ({ first: first - top, weights })),
  ).data;
}
