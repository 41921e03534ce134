// Which part of a picture the model sees.
import type { Span } from "./resize.js";

export interface Size {
  width: number;
  height: number;
}

export interface Crop {
  x: Span;
  y: Span;
}

export const WHOLE: Crop = { x: { from: 0, to: 1 }, y: { from: 0, to: 1 } };

/** Scales the picture until `size` is `share` of its tighter side, and takes the middle. It rounds as Hugging Face does. */
export function centreCrop(picture: Size, size: Size, share: number): Crop {
  const [width, height] = [Math.floor(size.width / share), Math.floor(size.height / share)];
  const span = (wanted: number, scaled: number): Span => {
    const offset = Math.floor((scaled - wanted) / 2);
    return { from: offset / scaled, to: (offset + wanted) / scaled };
  };
  return {
    x: span(size.width, Math.max(width, Math.floor((height * picture.width) / picture.height))),
    y: span(size.height, Math.max(height, Math.floor((width * picture.height) / picture.width))),
  };
}

export interface Augmentation {
  flip: boolean;
  minArea: number;
}

/** The most that a random crop is stretched, as in torchvision's `RandomResizedCrop`. */
const STRETCH = 4 / 3;

/**
 * Draws a change to a crop: a smaller area, another shape, any place in the picture, and perhaps a mirror. It draws at
 * once, so that the order in which pictures are decoded does not matter.
 */
export function drawAugmentation({ flip, minArea }: Augmentation, random: () => number): (crop: Crop) => Crop {
  const area = minArea + (1 - minArea) * random();
  // No side may outgrow the crop's own.
  const stretch = Math.min(STRETCH, 1 / area) ** (2 * random() - 1);
  const [left, top, isMirrored] = [random(), random(), random() < 0.5 && flip];
  const moved = ({ from, to }: Span, factor: number, place: number): Span => {
    const length = (to - from) * Math.sqrt(factor);
    return { from: place * (1 - length), to: place * (1 - length) + length };
  };
  return (crop) => {
    const { x, y } =
      minArea < 1 ? { x: moved(crop.x, area * stretch, left), y: moved(crop.y, area / stretch, top) } : crop;
    return { x: isMirrored ? { from: x.to, to: x.from } : x, y };
  };
}
