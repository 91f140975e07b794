// Values, times and sizes as people read them.

export const text = (value) => (typeof value === "string" ? value : JSON.stringify(value));

export const count = (number) => number.toLocaleString("en");

export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

export const isOpen = (time) => time.startsWith("9999-12-31");

/** The server's times are in UTC. */
export const time = (instant) => instant.replace("T", " ").replace(/(\.0+)?(Z|\+00:00)$/, "");

export function bytes(size) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
  const power = Math.min(units.length - 1, Math.floor(Math.log2(Math.max(1, size)) / 10));
  const scaled = size / 1024 ** power;
  return `${scaled < 10 && power ? Number(scaled.toFixed(1)) : Math.round(scaled)} ${units[power]}`;
}

export function duration(seconds) {
  if (seconds < 1) return `${Math.max(1, Math.round(seconds * 1000))} ms`;
  const [size, unit] = [[86400, "d"], [3600, "h"], [60, "min"], [1, "s"]].find(([size]) => seconds >= size);
  return `${Math.round(seconds / size)} ${unit}`;
}

const [SECOND, HOUR, DAY] = [1e3, 3600e3, 86400e3];
const MONTHS = ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"];

/** Up to `most` round times between two, in milliseconds, each with its label. */
export function ticks(start, end, most) {
  const least = (end - start) / most;
  const steps = [1, 5, 15, 60, 300, 900].map((n) => n * SECOND).concat([1, 3, 12, 24, 48, 168, 336].map((n) => n * HOUR));
  const step = steps.find((step) => step >= least);
  const found = [];
  if (step) {
    for (let at = Math.ceil(start / step) * step; at <= end; at += step) {
      const date = new Date(at);
      const clock = date.toISOString().slice(11, step < 60 * SECOND ? 19 : 16);
      found.push([at, at % DAY ? clock : `${MONTHS[date.getUTCMonth()]} ${date.getUTCDate()}`]);
    }
    return found;
  }
  const months = [1, 2, 3, 6].find((n) => n * 30 * DAY >= least) ?? 12 * Math.ceil(least / (365 * DAY));
  for (const date = new Date(`${new Date(start).toISOString().slice(0, 4)}-01-01`); date <= end; ) {
    const [year, month] = [date.getUTCFullYear(), date.getUTCMonth()];
    if (date >= start) found.push([date.getTime(), month && found.length ? MONTHS[month] : `${MONTHS[month]} ${year}`]);
    date.setUTCMonth(month + months);
  }
  return found;
}
