/** Whether a batch of pictures has its channels on the last axis, and not on axis 1. */
export function hasChannelsLast(dims: readonly (number | string)[]): boolean {
  const isChannels = (dim: number | string = ""): boolean => /^(1|3|c)$|channel/i.test(String(dim));
  return isChannels(dims[3]) && !isChannels(dims[1]);
}
