// The arms of an A/B test, each rate drawn inside its interval on a scale that all arms share.

import { find, html, show, svg } from "./dom.js";
import { LEAST_SAMPLE, counted, dateOf, percent, whole } from "./words.js";

const RATES = { click_through: ["clicks", "click"], conversion: ["conversions", "conversion"] };

function interval(tally, name, widest) {
  const [count, noun] = [tally?.[RATES[name][0]] ?? 0, RATES[name][1]];
  const trials = tally?.impressions ?? 0;
  if (trials < Math.max(LEAST_SAMPLE, count)) {
    return html("td", {}, counted(count, noun), " ", html("span", { class: "quiet" }, "too few impressions for a rate"));
  }
  const { rate, low, high } = tally[name];
  const x = (share) => `${3 + (94 * share) / widest}%`;
  return html(
    "td",
    {},
    html("b", {}, percent(rate, 2)),
    " ",
    html("span", { class: "quiet" }, `${percent(low, 2)} to ${percent(high, 2)}, from ${counted(count, noun)}`),
    svg(
      "svg",
      { "aria-hidden": true },
      svg("line", { class: "track", x1: x(0), x2: x(widest), y1: 7, y2: 7 }),
      svg("line", { x1: x(low), x2: x(high), y1: 7, y2: 7 }),
      svg("circle", { cx: x(rate), cy: 7, r: 4 }),
    ),
  );
}

export function showVariants({ variants, test, variant_names: configured, missing_scenarios: missing }) {
  const tallies = new Map(Object.entries(variants));
  const names = [...new Set([...configured, ...tallies.keys()])];
  const sampled = [...tallies.values()].filter((tally) => tally.impressions >= LEAST_SAMPLE);
  const widest = (rate) => Math.max(...sampled.map((tally) => tally[rate].high));
  const rows = names.map((name) =>
    html(
      "tr",
      {},
      html("th", { scope: "row" }, name),
      html("td", {}, whole(tallies.get(name)?.impressions ?? 0)),
      ...Object.keys(RATES).map((rate) => interval(tallies.get(name), rate, widest(rate))),
    ),
  );
  find("#variants").hidden = !names.length;
  show(find("#test-start"), test.started_at && `since ${dateOf(test.started_at)}; `);
  show(find("#test-notice"), missing.length && `The test waits for a scenario to be saved: ${missing.join(", ")}.`);
  show(find("#variants tbody"), ...rows);
}
