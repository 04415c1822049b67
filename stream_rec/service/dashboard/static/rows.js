// An item as a row of any panel, with the reasons why it is in a list.

import { categoryOf, colourOf } from "./colours.js";
import { html } from "./dom.js";
import { nameOf, short, valueOf } from "./words.js";

const CAUSES = {
  history: "Like items in this user's history",
  taste: "Suits this user's taste",
  met_before: "May be wanted again",
  popular: "Popular now",
  filler: "Nothing better is known",
  exploring: "A new item, being tried out",
  pinned: "Pinned here",
  rating: "High predicted rating",
  neighbours: "Liked by similar users",
  similar: "Often chosen after this item, or like it",
  bought_together: "Bought with this item",
  viewed: "Viewed lately",
  bought: "Bought before",
  latest: "Published lately",
};

// The items panel listens for the event, so that no other panel need know of it.
function linkTo(item) {
  const open = (event) => {
    event.preventDefault();
    dispatchEvent(new CustomEvent("itempicked", { detail: item.item_id }));
  };
  return html("a", { class: "name", href: `#${new URLSearchParams({ item: item.item_id })}`, click: open }, nameOf(item));
}

export function itemRow(item, details = [], ...more) {
  const facts = Object.entries(item.properties ?? {}).map(([name, value]) => `${name} ${valueOf(value)}`);
  return html(
    "li",
    { "data-item": item.item_id },
    html("span", { class: `dot ${colourOf(categoryOf(item))}` }),
    html(
      "div",
      {},
      html("p", {}, linkTo(item), " ", item.title && html("code", { class: "quiet" }, item.item_id)),
      html("p", { class: "detail quiet" }, [...details, ...facts].filter(Boolean).join(" · ")),
    ),
    ...more,
  );
}

export function reasonsFor(item) {
  const amounts = (item.because ?? []).map((reason) => `${nameOf(reason)} (+${reason.contribution.toFixed(2)})`);
  return [
    amounts.length ? `Because of ${amounts.join(", ")}` : CAUSES[item.cause],
    item.boost && `${item.boost > 1 ? "boosted" : "buried"} ×${short(item.boost)}`,
  ];
}
