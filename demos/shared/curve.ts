import UPlot from "uplot";
import { element } from "./dom.js";

export type Points = [step: number, value: number][];

const HEIGHT = 170;
const WHOLE_STEPS = [1, 10, 100, 1e3, 1e4, 1e5, 1e6].flatMap((power) => [power, 2 * power, 5 * power]);

function color(name: string): () => string {
  return () => getComputedStyle(document.documentElement).getPropertyValue(name);
}

/** A line chart over training steps, which follows its container's width and the colour scheme. */
export class Curve {
  readonly figure: HTMLElement;
  readonly #caption = element("figcaption", { className: "note" });
  readonly #plot: UPlot;
  readonly #title: string;
  readonly #format: (value: number) => string;

  constructor(title: string, stroke: string, format: (value: number) => string, top?: number) {
    [this.#title, this.#format] = [title, format];
    this.figure = element("figure", {}, this.#caption);
    const axis = { stroke: color("--quiet"), grid: { stroke: color("--line"), width: 1 }, ticks: { show: false } };
    const options: UPlot.Options = {
      width: 0,
      height: HEIGHT,
      padding: [10, 16, 0, 0],
      legend: { show: false },
      cursor: { show: false },
      scales: {
        x: { time: false, range: (_, __, last) => [0, Math.max(last, 10)] },
        y: { range: (_, __, most) => [0, top ?? (most || 1)] },
      },
      axes: [
        { ...axis, size: 24, incrs: WHOLE_STEPS },
        { ...axis, size: 44, values: (_, ticks) => ticks.map((tick) => (top ? `${100 * tick}%` : tick)) },
      ],
      series: [{}, { stroke: color(stroke), width: 1.25, points: { show: top !== undefined } }],
    };
    this.#plot = new UPlot(options, [[], []], this.figure);
    new ResizeObserver(() => this.#plot.setSize({ width: this.figure.clientWidth, height: HEIGHT })).observe(
      this.figure,
    );
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.#plot.redraw());
    this.show([]);
  }

  show(points: Points): void {
    const last = points.at(-1);
    this.#caption.textContent = last ? `${this.#title}: ${this.#format(last[1])}` : this.#title;
    this.#plot.setData([points.map(([step]) => step), points.map(([, value]) => value)]);
  }
}
