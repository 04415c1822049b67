// The four live figures, each with its course since the page was opened.

import { find, html, show, svg } from "./dom.js";
import { LEAST_SAMPLE, counted, percent, whole } from "./words.js";

const KEPT_SAMPLES = 180;
const RATE_SAMPLES = 5;

const samples = [];

const signed = (share) => (share < 0 ? "−" : "+") + percent(Math.abs(share));
const baseline = (text) => html("span", { class: "baseline" }, text);
const gain = (better, text) => html("span", { class: better ? "gain" : "gain none" }, text);

// `lines` names our figure and then the baseline's. `range` gives the chart's bottom and top.
// `sample` names the figure that counts what they rest on, and what it counts.
const TILES = {
  "#hit-rate": {
    lines: ["rolling_hit_rate", "rolling_trending_hit_rate"],
    range: (low, high) => [0, high],
    sample: ["rolling_ranked_events", "event"],
    value: (rate, size) => (size < LEAST_SAMPLE ? `${whole(rate * size)} of ${size}` : percent(rate)),
    gain: (ours, theirs) => gain(ours > theirs, `${(ours / theirs).toFixed(1)}×`),
    caption: (ours, theirs) => baseline(`Trending ${percent(theirs)}`),
    missing: "No event sampled yet",
  },
  "#rmse": {
    lines: ["rolling_rmse", "rolling_baseline_rmse"],
    range: (low, high) => [low - 0.05 * high, high],
    sample: ["rolling_ratings", "rating"],
    value: (error) => error.toFixed(3),
    gain: (ours, theirs) => gain(ours < theirs, signed(ours / theirs - 1)),
    caption: (ours, theirs) => baseline(`Biases only ${theirs.toFixed(3)}`),
    missing: "No rating yet",
  },
  "#throughput": {
    lines: ["rate"],
    range: (low, high) => [0, high],
    value: (rate) => (rate > 0 && rate < 10 ? rate.toFixed(1) : whole(rate)),
    caption: () => "By all consumers",
    missing: "Measuring",
  },
  "#lag": {
    lines: ["lag"],
    range: (low, high) => [0, Math.max(high, 200)],
    value: whole,
    caption: (lag) => (lag ? "Waiting to be learned" : "Nothing waits"),
    missing: "Kafka does not answer",
  },
};

function course({ lines, range }) {
  const known = samples.filter((sample) => sample[lines[0]] !== null);
  const values = known.flatMap((sample) => lines.map((line) => sample[line]));
  const [low, high] = range(Math.min(...values), Math.max(...values));
  const x = (time) => (100 * (time - known[0].time)) / (samples.at(-1).time - known[0].time);
  const y = (value) => 94 - (86 * (value - low)) / (high - low || 1);
  const chart = svg("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none", "aria-hidden": true });
  if (known.length < 2) return chart;
  const [ours, theirs = []] = lines.map((line) => known.map((sample) => [x(sample.time), y(sample[line])]));
  chart.append(
    svg("polygon", { points: [...ours, [ours.at(-1)[0], 100], [0, 100]] }),
    svg("polyline", { class: "theirs", points: theirs }),
    svg("polyline", { class: "ours", points: ours }),
  );
  return chart;
}

function caption(tile, ours, theirs, size) {
  if (ours === null) return [tile.missing];
  if (!tile.sample) return [tile.caption(ours)];
  const sample = counted(size, tile.sample[1]);
  return size < LEAST_SAMPLE ? [`${sample}: too few to judge`] : [tile.caption(ours, theirs), ` · ${sample}`];
}

export function showTiles(figures) {
  const time = performance.now() / 1000;
  // A count that fell belongs to another model.
  if (figures.events_learned < samples.at(-1)?.events_learned) samples.length = 0;
  const before = samples.at(-RATE_SAMPLES) ?? samples[0];
  const rate = before ? (figures.events_learned - before.events_learned) / (time - before.time) : null;
  const latest = { ...figures, rejects: null, time, rate };
  if (samples.push(latest) > KEPT_SAMPLES) samples.shift();

  for (const [selector, tile] of Object.entries(TILES)) {
    const [ours, theirs] = tile.lines.map((line) => latest[line]);
    const [section, size] = [find(selector), latest[tile.sample?.[0]]];
    show(
      section.querySelector("div") ?? section.appendChild(html("div")),
      html("p", { class: "value" }, ours === null ? "–" : tile.value(ours, size)),
      size >= LEAST_SAMPLE && theirs && tile.gain(ours, theirs),
      html("p", { class: "caption quiet" }, ...caption(tile, ours, theirs, size)),
      course(tile),
    );
  }
}
