// A search for items, and one item's properties, figures and neighbours.

import { address, onAddressed } from "./address.js";
import { get, latestOnly } from "./api.js";
import { afterTyping, find, html, show } from "./dom.js";
import { notice } from "./notices.js";
import { itemRow, reasonsFor } from "./rows.js";
import { ago, counted, dateOf, deedOf, nameOf, valueOf, whole } from "./words.js";

const NEIGHBOURS = 5;

const [input, found, sheet] = ["#item-search", "#found", "#item"].map(find);
const { tell, reporting } = notice("#item-notice");
let itemId = null;

const readMatches = latestOnly(() => get("dashboard/items", { text: input.value }));

async function search() {
  const answer = await readMatches();
  if (!answer) return;
  found.dataset.empty = input.value ? "No id, title or group has all these words." : "No item yet.";
  const row = (item) => itemRow(item, [counted(item.events, "event"), !item.listed && "in no list"]);
  show(found, ...answer.items.map(row));
  tell();
}

function facts(title, pairs) {
  const rows = pairs.filter(([, value]) => value !== undefined && value !== null);
  const cells = rows.flatMap(([name, value]) => [html("dt", {}, name), html("dd", {}, valueOf(value))]);
  return html("div", {}, html("h4", {}, title), html("dl", {}, ...cells));
}

const rows = (title, items, empty, details = reasonsFor) =>
  html(
    "div",
    {},
    html("h4", {}, title),
    html("ol", { "data-empty": empty }, ...items.map((item) => itemRow(item, details(item)))),
  );

const readItem = latestOnly(() => {
  const query = { item_id: itemId, n: NEIGHBOURS, explain: true };
  return Promise.all([
    get("dashboard/item", { item_id: itemId }),
    get("v1/similar-items", query),
    get("v1/bought-together", query),
  ]);
});

async function load() {
  const [{ item, figures, variants } = {}, similar, together] = (await readItem()) ?? [];
  if (!item) return;
  const heading = html("h3", {}, nameOf(item), " ", item.title && html("code", { class: "quiet" }, item.item_id));
  if (!figures) return show(sheet, heading, html("p", { class: "quiet" }, "The model does not know this item."));
  const byType = Object.entries(figures.by_type).map(([type, count]) => [`${deedOf(type)}, weighted`, count.toFixed(1)]);
  show(
    sheet,
    heading,
    item.description && html("p", { class: "quiet" }, item.description),
    facts("Properties", [
      ["available", item.available],
      ["categories", item.categories],
      ["group_id", item.group_id],
      ...["published_at", "expires_at"].map((name) => [name, item[name] && dateOf(item[name])]),
      ...Object.entries(item.properties ?? {}),
    ]),
    facts("Figures", [
      ["may be listed", figures.listed ? "yes" : "no"],
      ["events", whole(figures.events)],
      ["last event", figures.last_event && ago(figures.last_event)],
      ...byType,
      ["a new user's rating", figures.rating?.toFixed(2)],
    ]),
    rows("Similar items", similar.items, "None."),
    rows("Bought together", together.items, "No basket has shown any yet."),
    variants.length && rows("Other variants", variants, "", () => []),
  );
}

const showItem = reporting(async (id) => {
  itemId = id;
  address("item", id);
  dispatchEvent(new CustomEvent("itemshown", { detail: id }));
  await load();
});

// A search for words may visit every item, so only the list of the most met is kept current.
export async function followItems() {
  if (find("#items a:focus-visible, #items a:hover")) return false;
  if (!input.value) await search();
  if (itemId !== null) await load();
}

export const openAddressedItem = () => onAddressed("item", (id) => id === itemId || showItem(id));

input.addEventListener("input", afterTyping(reporting(search)));
addEventListener("itempicked", async ({ detail: id }) => {
  await showItem(id);
  sheet.scrollIntoView({ block: "nearest" });
});
