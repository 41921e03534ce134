import { messageOf, OntrainError } from "../errors.js";
import type { BatchContext } from "../fit/types.js";
import type { Tensor } from "../tensor.js";
import { Pacer } from "../util/tasks.js";
import { centreCrop, drawAugmentation, WHOLE } from "./crops.js";
import { labelFeeds, mainInput } from "./feeds.js";
import { checkImageOptions, type ImageOptions } from "./image-options.js";
import { classFields, type Label, type LabelledDataset, targetsOf } from "./labels.js";
import { checkPicture, contentOf, decode, isLive, type Picture, type Pixels } from "./pictures.js";
import { checkRecords, fingerprintOf, pick, recordName, Warnings } from "./records.js";
import { FILTERS, resize } from "./resize.js";

/** An example for {@link images}. */
export interface ImageRecord {
  /** It is read anew for each batch, so a canvas or a video gives what it shows then. */
  image: Picture;
  /** Leave it out of data to predict on. */
  label?: Label;
}

type Settings = Omit<ReturnType<typeof checkImageOptions>, "input" | "classes">;

/** Pictures that are decoded at once. Each photo takes tens of megabytes meanwhile. */
const LANES = 3;
/** The platform shrinks a photo only to so many times the size wanted, so that its own filter hardly matters. */
const HEADROOM = 3;
/** An augmented picture has no exact pixels to match. */
const HEADROOM_IF_AUGMENTED = 1.5;

function unreadable(picture: Picture, index: number, cause: unknown): OntrainError {
  const file = (picture as Partial<File>).name;
  const name = recordName(index, "image") + (file ? ` (${JSON.stringify(file)})` : "");
  return new OntrainError("INVALID_ARGUMENT", `${name} cannot be read as a picture: ${messageOf(cause)}`, { cause });
}

/** Writes RGB bytes as the model takes them. */
function normalize(rgb: Pixels["data"], target: Float32Array, { channels, channelsLast, mean, std }: Settings): void {
  const count = rgb.length / 3;
  for (let channel = 0; channel < channels; channel++) {
    const [centre = 0, spread = 1] = [mean[channel], std[channel]];
    const [first, stride] = channelsLast ? [channel, channels] : [channel * count, 1];
    for (let pixel = 0, at = 0; pixel < count; pixel++, at += 3) {
      // Grey is the luma of ITU-R 601, as in Pillow.
      const value =
        channels === 3
          ? (rgb[at + channel] ?? 0)
          : 0.299 * (rgb[at] ?? 0) + 0.587 * (rgb[at + 1] ?? 0) + 0.114 * (rgb[at + 2] ?? 0);
      target[first + pixel * stride] = (value / 255 - centre) / spread;
    }
  }
}

async function pixelsOf(
  pictures: Picture[],
  indices: number[],
  context: BatchContext,
  settings: Settings,
): Promise<Tensor> {
  const { size, channels, cropShare = 1 } = settings;
  const augment = context.training ? settings.augment : undefined;
  const headroom = augment ? HEADROOM_IF_AUGMENTED / Math.sqrt(augment.minArea) : HEADROOM;
  const least = (headroom * Math.max(size.width, size.height)) / cropShare;
  const length = channels * size.width * size.height;
  const data = new Float32Array(indices.length * length);
  const waiting = pick(pictures, indices).map((picture, row) => ({
    picture,
    row,
    change: augment && drawAugmentation(augment, context.random),
  }));
  const pacer = new Pacer();
  const work = async (): Promise<void> => {
    for (let next = waiting.shift(); next; next = waiting.shift()) {
      const { picture, row, change } = next;
      const decoded = await decode(picture, least, !change).catch((cause: unknown) => {
        waiting.length = 0;
        throw unreadable(picture, indices[row] ?? 0, cause);
      });
      const crop = settings.resize === "crop" ? centreCrop(decoded, size, cropShare) : WHOLE;
      const rgb = resize(decoded.pixels, change?.(crop) ?? crop, size, FILTERS[settings.resample]);
      normalize(rgb, data.subarray(row * length, (row + 1) * length), settings);
      await pacer.breathe();
    }
  };
  await Promise.all(Array.from({ length: LANES }, work));
  const shape = settings.channelsLast ? [size.height, size.width, channels] : [channels, size.height, size.width];
  return { type: "float32", data, dims: [indices.length, ...shape] };
}

function sharedSources(pictures: Picture[]): string[] {
  const [warnings, seen] = [new Warnings(pictures.length), new Set<Picture>()];
  pictures.forEach((picture, index) => {
    if (isLive(picture) && seen.has(picture)) {
      warnings.add(
        index,
        "had the canvas or video of an earlier one, and so the same picture. Keep each frame with createImageBitmap.",
      );
    }
    seen.add(picture);
  });
  return warnings.list();
}

function* contents(pictures: Picture[], others: unknown[]): Iterable<unknown> {
  yield* others;
  for (const [index, picture] of pictures.entries()) {
    try {
      yield* contentOf(picture);
    } catch (cause) {
      throw unreadable(picture, index, cause);
    }
  }
}

/**
 * A dataset of pictures, each with one label. They are decoded when a batch needs them, and not kept.
 *
 * @example
 * const photos = images(files.map((image) => ({ image, label: image.name.split("-")[0] })), { size: 224, augment: true });
 */
export function images(records: readonly ImageRecord[], options: ImageOptions): LabelledDataset {
  const checked = checkRecords(records);
  const { input, classes, ...settings } = checkImageOptions(options);
  const pictures = checked.map(({ image }, index) => checkPicture(image, recordName(index, "image")));
  const labels = checked.map(({ label }) => label);
  const targets = targetsOf(labels, (index) => recordName(index, "label"), classes);
  return {
    length: pictures.length,
    ...classFields(classes, targets.classes),
    warnings: [...sharedSources(pictures), ...targets.warnings],
    // It reads every picture that has pixels, so it waits until a checkpoint needs it.
    get fingerprint() {
      return fingerprintOf(contents(pictures, [settings, ...targets.content]));
    },
    batch: async (indices, context) => ({
      [input ?? mainInput(context.model, "pixel_values")]: await pixelsOf(pictures, indices, context, settings),
      ...labelFeeds(context.model, targets.take(indices)),
    }),
  };
}
