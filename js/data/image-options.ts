import { arrayOf, type Check, fields, flag, integerFrom, invalid, isRecord, nonEmpty } from "../util/check.js";
import { numberThat, oneOf, optional, positive, withDefault } from "../util/check.js";
import { checkClasses, type ClassOptions } from "./labels.js";

/** What {@link images} takes. A model's `preprocessor_config.json` has the values that it was trained with. */
export interface ImageOptions extends ClassOptions {
  /** What the model takes, in pixels. */
  size: number | { width: number; height: number };
  /** By default `"crop"`, which scales a picture until it covers `size`, and takes its middle. `"stretch"` takes all of it. */
  resize?: "crop" | "stretch";
  /** The share of the tighter side that `"crop"` keeps, which Hugging Face calls `crop_pct`. By default, 1. */
  cropShare?: number;
  /** By default, `"bilinear"`. */
  resample?: "bilinear" | "bicubic";
  /** Values from 0 to 1 become `(value - mean) / std`. By default with ImageNet's, which `true` means too. `false` leaves them. */
  normalize?: boolean | "imagenet" | { mean: number | readonly number[]; std: number | readonly number[] };
  /** Random changes in training. `true` mirrors half the pictures, and crops each to at least 0.5 of its area. By default, none. */
  augment?: boolean | { flip?: boolean; minArea?: number };
  /** Gives one channel in place of RGB. `normalize` is then `false` by default. */
  grayscale?: boolean;
  /** Gives `[batch, height, width, channels]`, as Keras and `ontrain/nn` take it, in place of channels first. */
  channelsLast?: boolean;
  /** The model's input. By default its only one, or else `"pixel_values"`. */
  input?: string;
}

const IMAGENET = { mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225] };

const side = integerFrom(1);
const share = numberThat("a number above 0 and at most 1", (value) => value > 0 && value <= 1);
const augmentation = fields({ flip: withDefault(flag, true), minArea: withDefault(share, 0.5) });

const checkFields = fields({
  size: (value, name) =>
    isRecord(value)
      ? fields({ width: side, height: side })(value, name)
      : { width: side(value, name), height: side(value, name) },
  resize: withDefault(oneOf("crop", "stretch"), "crop"),
  cropShare: optional(share),
  resample: withDefault(oneOf("bilinear", "bicubic"), "bilinear"),
  normalize: (value) => value,
  augment: (value, name) =>
    value === undefined || value === false ? undefined : augmentation(value === true ? {} : value, name),
  grayscale: withDefault(flag, false),
  channelsLast: withDefault(flag, false),
  input: optional(nonEmpty),
  classes: checkClasses,
});

function checkNormalization(value: unknown, channels: number) {
  const perChannel =
    (check: Check<number>): Check<number[]> =>
    (given, name) => {
      const values = Array.isArray(given)
        ? arrayOf(check)(given, name)
        : Array<number>(channels).fill(check(given, name));
      if (values.length !== channels)
        throw invalid(`${name} must have a number for each of ${String(channels)} channels.`);
      return values;
    };
  const named = value === true || value === "imagenet" ? IMAGENET : value === false ? { mean: 0, std: 1 } : value;
  const mean = numberThat("at most 1, since pixels run from 0 to 1", (each) => Number.isFinite(each) && each <= 1);
  return fields({ mean: perChannel(mean), std: perChannel(positive) })(named, "options.normalize");
}

export function checkImageOptions(options: unknown) {
  const { normalize, grayscale, ...checked } = checkFields(options, "options");
  if (checked.resize === "stretch" && checked.cropShare) throw invalid('options.cropShare needs resize: "crop".');
  const channels = grayscale ? 1 : 3;
  return { ...checked, channels, ...checkNormalization(normalize ?? !grayscale, channels) };
}
