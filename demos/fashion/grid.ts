import { drawingContext, element, find } from "../shared/dom.js";
import { CLASSES, type Examples, SIDE } from "./data.js";

/** Draws the pictures. The function that it gives marks each with a guess, or with none. */
export function drawGrid({ input, labels }: Examples): (guesses: readonly number[]) => void {
  const tiles = Array.from(labels.data as Uint8Array, (label, index) => {
    const context = drawingContext(SIDE, SIDE);
    const pixels = Array.from((input.data as Float32Array).subarray(index * SIDE * SIDE, (index + 1) * SIDE * SIDE));
    const colors = pixels.flatMap((value) => [255 * value, 255 * value, 255 * value, 255]);
    context.putImageData(new ImageData(Uint8ClampedArray.from(colors), SIDE), 0, 0);
    Object.assign(context.canvas, { role: "img", ariaLabel: CLASSES[label], title: CLASSES[label] });
    const caption = element("span");
    return { label, caption, item: element("li", {}, context.canvas, caption) };
  });
  find("ul", "grid").replaceChildren(...tiles.map(({ item }) => item));

  return (guesses) => {
    for (const [index, { label, caption, item }] of tiles.entries()) {
      const guess = guesses[index];
      caption.textContent = guess === undefined ? "?" : `${guess === label ? "✓" : "✗"} ${CLASSES[guess]}`;
      item.className = guess === undefined ? "" : guess === label ? "good" : "bad";
    }
  };
}
