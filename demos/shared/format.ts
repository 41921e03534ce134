export function percent(share: number): string {
  return `${(100 * share).toFixed(1)}%`;
}

export function byteSize(bytes: number): string {
  if (bytes < 1e6) return `${Math.ceil(bytes / 1e3)} kB`;
  return `${(bytes / 1e6).toFixed(bytes < 1e7 ? 1 : 0)} MB`;
}

export function timeLeft(seconds: number): string {
  return seconds < 90 ? `${Math.ceil(seconds)} s left` : `${Math.round(seconds / 60)} min left`;
}

export function count(number: number, noun: string, plural = `${noun}s`): string {
  return `${number.toLocaleString("en")} ${number === 1 ? noun : plural}`;
}

/** The start of a text, in quotation marks. */
export function quote(text: string): string {
  return `“${text.length > 40 ? `${text.slice(0, 40).replace(/\p{Cs}$/u, "")}…` : text}”`;
}

/** Without invisible characters, and with each run of white space as one space. */
export function tidy(text: string): string {
  return text
    .normalize("NFC")
    .replaceAll(/[\u200b\ufeff]/g, "")
    .replaceAll(/\s+/g, " ")
    .trim();
}
