// A canvas to draw strokes on, with a mouse, a pen or a finger.
import { element } from "../shared/dom.js";
import { act } from "../shared/page.js";

export type Point = [x: number, y: number];

/** In CSS pixels. Points are this far apart however fast the hand moves. */
const SPACING = 3;
/** Anything shorter is a tap. */
const FEWEST_POINTS = 6;

function paint(canvas: HTMLCanvasElement, points: readonly Point[], lineWidth: number): void {
  const context = Object.assign(canvas.getContext("2d")!, { lineWidth, lineCap: "round", lineJoin: "round" });
  context.strokeStyle = getComputedStyle(document.documentElement).getPropertyValue("--accent");
  context.beginPath();
  for (const point of points) context.lineTo(...point);
  context.stroke();
}

export function thumbnailOf(points: readonly Point[]): HTMLCanvasElement {
  const canvas = element("canvas", { width: 72, height: 72 });
  const [xs, ys] = [points.map(([x]) => x), points.map(([, y]) => y)];
  const [left, right, top, bottom] = [Math.min(...xs), Math.max(...xs), Math.min(...ys), Math.max(...ys)];
  const scale = 56 / Math.max(right - left, bottom - top);
  const fitted = ([x, y]: Point): Point => [
    36 + (x - (left + right) / 2) * scale,
    36 + (y - (top + bottom) / 2) * scale,
  ];
  paint(canvas, points.map(fitted), 4);
  return canvas;
}

export function onStroke(canvas: HTMLCanvasElement, receive: (points: Point[]) => unknown): void {
  let stroke: { pointerId: number; points: Point[] } | undefined;
  canvas.addEventListener("pointerdown", ({ pointerId, isPrimary, button, offsetX, offsetY }) => {
    if (!isPrimary || button !== 0) return;
    canvas.setPointerCapture(pointerId);
    [canvas.width, canvas.height] = [canvas.clientWidth * devicePixelRatio, canvas.clientHeight * devicePixelRatio];
    canvas.getContext("2d")!.scale(devicePixelRatio, devicePixelRatio);
    stroke = { pointerId, points: [[offsetX, offsetY]] };
  });
  canvas.addEventListener("pointermove", ({ pointerId, offsetX, offsetY }) => {
    if (stroke?.pointerId !== pointerId) return;
    const [[x, y], from] = [stroke.points.at(-1)!, stroke.points.length - 1];
    const distance = Math.hypot(offsetX - x, offsetY - y);
    for (let gone = SPACING; gone <= distance; gone += SPACING) {
      stroke.points.push([x + ((offsetX - x) * gone) / distance, y + ((offsetY - y) * gone) / distance]);
    }
    paint(canvas, stroke.points.slice(from), 3);
  });
  canvas.addEventListener("pointerup", ({ pointerId }) => {
    if (stroke?.pointerId !== pointerId) return;
    const { points } = stroke;
    stroke = undefined;
    if (points.length >= FEWEST_POINTS) act(() => receive(points));
  });
}
