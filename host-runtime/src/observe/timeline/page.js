// Draws the trace that the page holds. Only what is in view is drawn, and at most one slice for each pixel.

/**
 * @typedef {{ph: string, pid: number, tid: number, ts: number, name: string, dur: number, cat: string, id: number,
 *   args?: Record<string, string | number>}} TraceEvent
 * @typedef {{pid: number, name: string, events: TraceEvent[], peak?: number, top: number}} Track
 * @typedef {{tail?: TraceEvent, head?: TraceEvent}} Arrow
 */

const LABELS = 200;
const RULER = 26;
const ROW = 28;
const MOST_ARROWS = 300;
/** @type {Record<string, string>} */
const COLOURS = { upload: "#e8a33d", download: "#d9785f", wait: "#c3c9d2", host: "#a9b8cc", unfinished: "#f06a6a" };

/** @param {string} selector */
const element = (selector) => /** @type {HTMLElement} */ (document.querySelector(selector));
const canvas = /** @type {HTMLCanvasElement} */ (element("canvas"));
const search = /** @type {HTMLInputElement} */ (element("#search"));
const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));

/** @type {{traceEvents: TraceEvent[], summary: string}} */
const trace = JSON.parse(element("#trace").textContent);
const { tracks, trackOf, arrows, processes } = organise(trace.traceEvents);
const slices = trace.traceEvents.filter((event) => event.ph === "X").sort((a, b) => a.ts - b.ts);
const whole = { start: slices[0]?.ts ?? 0, end: slices.reduce((end, slice) => Math.max(end, slice.ts + slice.dur), 1) };
let view = { ...whole };
/** @type {TraceEvent | undefined} */
let selected;
/** @type {Set<TraceEvent> | undefined} */
let matches;

/** @param {TraceEvent[]} events */
function organise(events) {
  /** @type {Map<string, Track>} */
  const byKey = new Map();
  /** @type {Map<number, Arrow>} */
  const ends = new Map();
  /** @type {Map<number, string>} */
  const names = new Map();
  /** @param {TraceEvent} event */
  const find = (event) => {
    const key = `${event.pid} ${event.ph === "C" ? event.name : event.tid}`;
    const track = byKey.get(key) ?? { pid: event.pid, name: event.name, events: [], top: 0 };
    byKey.set(key, track);
    return track;
  };
  for (const event of events) {
    if (event.ph === "M" && event.name === "process_name") names.set(event.pid, String(event.args?.name));
    else if (event.ph === "M") find(event).name = String(event.args?.name);
    else if (event.ph === "s") ends.set(event.id, { ...ends.get(event.id), tail: event });
    else if (event.ph === "f") ends.set(event.id, { ...ends.get(event.id), head: event });
    else find(event).events.push(event);
    if (event.ph === "C") find(event).peak = Math.max(find(event).peak ?? 1, Number(event.args?.bytes));
  }
  /** @param {Track} track */
  const rank = (track) => (track.peak ? 3 : track.name.startsWith("host") ? 0 : track.name.endsWith(" sync") ? 1 : 2);
  const sorted = [...byKey.values()].sort(
    (a, b) => a.pid - b.pid || rank(a) - rank(b) || a.name.localeCompare(b.name, "en", { numeric: true }),
  );
  let top = RULER - ROW;
  for (const [index, track] of sorted.entries()) {
    top += sorted[index - 1]?.pid === track.pid ? ROW : 2 * ROW;
    track.top = top;
    track.events.sort((a, b) => a.ts - b.ts);
  }
  const complete = [...ends.values()].flatMap(({ tail, head }) => (tail && head ? [{ tail, head }] : []));
  return { tracks: sorted, trackOf: find, arrows: complete, processes: names };
}

const plotWidth = () => canvas.clientWidth - LABELS;
/** @param {number} time */
const xOf = (time) => LABELS + ((time - view.start) / (view.end - view.start)) * plotWidth();
/** @param {number} x */
const timeOf = (x) => view.start + ((x - LABELS) / plotWidth()) * (view.end - view.start);

/** @param {number} microseconds @param {number} digits */
function duration(microseconds, digits = 4) {
  const size = Math.abs(microseconds);
  const [unit, scale] = size >= 1e6 ? ["s", 1e6] : size >= 1e3 ? ["ms", 1e3] : ["µs", 1];
  return `${Number((microseconds / scale).toPrecision(digits))} ${unit}`;
}

/** The index of the last event that starts by `time`, or 0. @param {TraceEvent[]} events @param {number} time */
function lastBy(events, time) {
  let [low, high] = [0, events.length];
  while (high - low > 1) {
    const middle = (low + high) >> 1;
    if (events[middle].ts <= time) low = middle;
    else high = middle;
  }
  return low;
}

/** @param {TraceEvent} slice */
function colour(slice) {
  if (matches && !matches.has(slice)) return "#e9ecf0";
  if (slice.name.startsWith("wait ")) return COLOURS.wait;
  if (slice.cat !== "launch") return COLOURS[slice.cat] ?? "#c9a0dc";
  const hash = [...slice.name].reduce((sum, letter) => (sum * 31 + letter.charCodeAt(0)) % 9973, 0);
  return `hsl(${120 + ((hash * 47) % 150)} 55% 66%)`;
}

/** @param {Track} track */
function drawSlices({ events, top }) {
  let [drawnTo, drawnMatchesTo] = [-1, -1];
  for (let i = lastBy(events, view.start); i < events.length && events[i].ts <= view.end; i++) {
    const slice = events[i];
    const [left, right] = [Math.max(xOf(slice.ts), LABELS), Math.min(xOf(slice.ts + slice.dur), canvas.clientWidth)];
    const stands = matches?.has(slice) || slice === selected;
    if (right < LABELS || right <= (stands ? drawnMatchesTo : drawnTo)) continue;
    const width = Math.max(right - left - 0.5, 1);
    drawnTo = left + width;
    if (stands) drawnMatchesTo = drawnTo;
    pen.fillStyle = colour(slice);
    pen.fillRect(left, top + 3, width, ROW - 6);
    if (slice === selected) pen.strokeRect(left, top + 3, width, ROW - 6);
    if (width < 30) continue;
    pen.fillStyle = "#14202e";
    pen.fillText(slice.name.slice(0, Math.floor((width - 8) / 7)), left + 4, top + ROW / 2);
  }
}

/** @param {Track} track */
function drawCounter({ events, top, peak = 1 }) {
  pen.fillStyle = "#8fb7c9";
  for (let x = LABELS; x < canvas.clientWidth; x++) {
    const sample = events[lastBy(events, timeOf(x))];
    const height = sample.ts > timeOf(x) ? 0 : ((ROW - 6) * Number(sample.args?.bytes)) / peak;
    pen.fillRect(x, top + ROW - 3 - height, 1, height);
  }
}

function drawRuler() {
  const rough = ((view.end - view.start) * 130) / plotWidth();
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * (rough > 5 * power ? 10 : rough > 2 * power ? 5 : 2);
  for (let tick = Math.ceil(view.start / step); tick * step < view.end; tick++) {
    pen.fillStyle = "#e3e7ec";
    pen.fillRect(xOf(tick * step), 0, 1, canvas.clientHeight);
    pen.fillStyle = "#5b6675";
    pen.fillText(duration(tick * step, 12), xOf(tick * step) + 4, RULER / 2);
  }
}

/** @param {TraceEvent} end */
const touchesSelection = ({ pid, tid, ts }) =>
  selected?.pid === pid && selected.tid === tid && selected.ts <= ts && ts <= selected.ts + selected.dur;

function drawArrows() {
  const inView = arrows.filter(({ tail, head }) => tail.ts <= view.end && head.ts >= view.start);
  const chosen = inView.filter(({ tail, head }) => touchesSelection(tail) || touchesSelection(head));
  for (const arrow of inView.length <= MOST_ARROWS ? inView : chosen) {
    const [[x0, y0], [x1, y1]] = [arrow.tail, arrow.head].map((end) => [xOf(end.ts), trackOf(end).top + ROW / 2]);
    pen.strokeStyle = chosen.includes(arrow) ? "#14202e" : arrow.head.name === "wait" ? "#b3261e" : "#14202e30";
    pen.beginPath();
    pen.moveTo(x0, y0);
    pen.lineTo(x1, y1);
    for (const turn of [-0.4, 0.4]) {
      const angle = Math.atan2(y0 - y1, x0 - x1) + turn;
      pen.moveTo(x1, y1);
      pen.lineTo(x1 + 7 * Math.cos(angle), y1 + 7 * Math.sin(angle));
    }
    pen.stroke();
  }
}

function drawLabels() {
  pen.clearRect(0, 0, LABELS, canvas.clientHeight);
  pen.fillStyle = "#1c2430";
  for (const [index, { pid, name, top, peak }] of tracks.entries()) {
    pen.font = "bold 12px system-ui, sans-serif";
    if (tracks[index - 1]?.pid !== pid) pen.fillText(processes.get(pid) ?? "", 12, top - ROW / 2);
    pen.font = "12px system-ui, sans-serif";
    const label = peak ? `${name}, ${Number((peak / 2 ** 20).toPrecision(3))} MiB` : name;
    pen.fillText(label, 20, top + ROW / 2, LABELS - 26);
  }
}

function draw() {
  const height = (tracks.at(-1)?.top ?? RULER) + ROW + 8;
  canvas.style.height = `${height}px`;
  [canvas.width, canvas.height] = [canvas.clientWidth * devicePixelRatio, height * devicePixelRatio];
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = "12px system-ui, sans-serif";
  pen.textBaseline = "middle";
  if (plotWidth() > 0) drawRuler();
  for (const track of tracks) (track.peak ? drawCounter : drawSlices)(track);
  drawArrows();
  drawLabels();
  const found = matches ? `${matches.size} of ` : "";
  element("#status").textContent = `${found}${slices.length} slices, ${duration(view.end - view.start)} in view`;
}

/** @param {TraceEvent | undefined} slice */
function select(slice) {
  selected = slice;
  const facts = slice && {
    name: slice.name,
    track: trackOf(slice).name,
    start: duration(slice.ts, 12),
    duration: duration(slice.dur),
    state: slice.cat === "unfinished" ? "failed, or not finished at exit" : "",
    ...slice.args,
  };
  const known = Object.entries(facts ?? {}).filter(([, value]) => value !== "");
  const cell = (/** @type {string} */ tag, /** @type {string} */ textContent) =>
    Object.assign(document.createElement(tag), { textContent });
  element("#details").replaceChildren(...known.flatMap(([key, value]) => [cell("dt", key), cell("dd", String(value))]));
  draw();
}

/** @param {number} start @param {number} span */
function show(start, span) {
  const longest = whole.end - whole.start;
  const length = Math.min(Math.max(span, 0.05), longest);
  const from = Math.min(Math.max(start, whole.start), whole.end - length);
  view = { start: from, end: from + length };
  draw();
}

/** @param {number} factor @param {number} time The moment that stays where it is. */
const zoom = (factor, time) => show(time - (time - view.start) * factor, (view.end - view.start) * factor);
/** @param {number} pixels */
const pan = (pixels) => show(timeOf(LABELS + pixels), view.end - view.start);

/** @param {number} x @param {number} y */
function sliceAt(x, y) {
  const events = tracks.find(({ top, peak }) => !peak && top <= y && y < top + ROW)?.events ?? [];
  const near = [timeOf(x), timeOf(x + 2)].map((time) => events[lastBy(events, time)]);
  return near.find((slice) => slice && slice.ts <= timeOf(x + 2) && slice.ts + slice.dur >= timeOf(x - 2));
}

let dragged = 0;
canvas.addEventListener("pointerdown", () => (dragged = 0));
canvas.addEventListener("pointermove", ({ buttons, movementX }) => {
  if (!buttons) return;
  dragged += Math.abs(movementX);
  pan(-movementX);
});
canvas.addEventListener("click", ({ offsetX, offsetY }) => dragged < 4 && select(sliceAt(offsetX, offsetY)));
canvas.addEventListener("wheel", (event) => {
  // Over the labels, the wheel scrolls the tracks.
  if (event.offsetX < LABELS) return;
  event.preventDefault();
  if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) pan(event.deltaX);
  else zoom(Math.exp(event.deltaY / 400), timeOf(event.offsetX));
});
document.addEventListener("keydown", ({ key, target, ctrlKey, metaKey }) => {
  if (target === search || ctrlKey || metaKey) return;
  if (key === "w" || key === "s") zoom(key === "w" ? 0.7 : 1 / 0.7, (view.start + view.end) / 2);
  if (key === "a" || key === "d") pan(key === "a" ? -100 : 100);
});
search.addEventListener("input", () => {
  const wanted = search.value.trim().toLowerCase();
  const text = (/** @type {TraceEvent} */ slice) => `${slice.name} ${slice.args?.source ?? ""}`.toLowerCase();
  matches = wanted ? new Set(slices.filter((slice) => text(slice).includes(wanted))) : undefined;
  draw();
});
search.addEventListener("keydown", ({ key }) => {
  const found = [...(matches ?? [])];
  if (key !== "Enter" || found.length === 0) return;
  const next = found[(selected ? found.indexOf(selected) + 1 : 0) % found.length];
  show(next.ts - 2 * next.dur, 5 * next.dur);
  select(next);
});
element("#reset").addEventListener("click", () => show(whole.start, Infinity));
window.addEventListener("resize", draw);
element("#summary").textContent = trace.summary || "The program ended before it could write one.";
draw();
