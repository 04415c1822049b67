// The arms of an A/B test, each rate drawn inside its interval on a scale that all arms share.

import { find, html, show, svg } from "./dom.js";
import { percent, whole } from "./words.js";

const RATES = ["click_through", "conversion"];

function interval(estimate, widest) {
  if (estimate?.rate == null) return html("td", { class: "quiet" }, "–");
  const [rate, low, high] = [estimate.rate, estimate.low, estimate.high];
  const x = (share) => `${3 + (94 * share) / widest}%`;
  return html(
    "td",
    {},
    html("b", {}, percent(rate, 2)),
    " ",
    html("span", { class: "quiet" }, `${percent(low, 2)} to ${percent(high, 2)}`),
    svg(
      "svg",
      { "aria-hidden": true },
      svg("line", { class: "track", x1: x(0), x2: x(widest), y1: 7, y2: 7 }),
      svg("line", { x1: x(low), x2: x(high), y1: 7, y2: 7 }),
      svg("circle", { cx: x(rate), cy: 7, r: 4 }),
    ),
  );
}

export function showVariants({ variants, test, variant_names: configured }) {
  const tallies = new Map(Object.entries(variants));
  const names = [...new Set([...configured, ...tallies.keys()])];
  const widest = (rate) => Math.max(...[...tallies.values()].map((tally) => tally[rate].high ?? 0));
  const rows = names.map((name) =>
    html(
      "tr",
      {},
      html("th", { scope: "row" }, name),
      html("td", {}, whole(tallies.get(name)?.impressions ?? 0)),
      ...RATES.map((rate) => interval(tallies.get(name)?.[rate], widest(rate))),
    ),
  );
  find("#variants").hidden = !names.length;
  find("#test-start").textContent = test.started_at ? `since ${new Date(test.started_at * 1000).toLocaleString()}; ` : "";
  show(find("#variants tbody"), ...rows);
}
