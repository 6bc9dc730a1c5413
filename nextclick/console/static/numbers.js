// Numbers and times, as the page spells them.

export const UNKNOWN = "–";

export const sum = (values) => values.reduce((total, value) => total + value, 0);

export const count = (value) => value.toLocaleString("en", { maximumFractionDigits: value < 10 ? 1 : 0 });

export const counted = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;

export const percent = (part, whole) => (whole ? `${((100 * part) / whole).toFixed(1)}%` : UNKNOWN);

export const duration = (ms) => (ms < 1000 ? `${ms} ms` : `${ms / 1000} s`);

export function dateTime(ms) {
  const date = new Date(ms);
  return Number.isNaN(+date) ? UNKNOWN : date.toISOString().slice(0, 16).replace("T", " ");
}
