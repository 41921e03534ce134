import type { TrainingSession } from "ontrain";
import { drawingContext, element, find } from "../shared/dom.js";
import { datasetOf, type Garment, SIDE } from "./data.js";

/** A few pictures, each with the model's guess. */
export class Grid {
  readonly #garments: Garment[];

  constructor(garments: readonly Garment[]) {
    this.#garments = garments.slice(0, 24);
    this.show([]);
  }

  async guess(session: TrainingSession): Promise<string[]> {
    return this.show((await session.classify(datasetOf(this.#garments))).map(([best]) => best!.label));
  }

  show(guesses: string[]): string[] {
    const tiles = this.#garments.map(({ image, label }, index) => {
      const context = drawingContext(SIDE, SIDE);
      const colors = Array.from(image.data).flatMap((grey) => [grey, grey, grey, 255]);
      context.putImageData(new ImageData(Uint8ClampedArray.from(colors), SIDE), 0, 0);
      Object.assign(context.canvas, { role: "img", ariaLabel: label, title: label });
      const guess = guesses[index];
      const [className, mark] = guess === label ? ["good", "✓"] : ["bad", "✗"];
      return element("li", guess ? { className } : {}, context.canvas, guess ? `${mark} ${guess}` : "?");
    });
    find("ul", "grid").replaceChildren(...tiles);
    return guesses;
  }
}
