// One user's history beside their list, with buttons that send events as that user.

import { get, post } from "./api.js";
import { categoryOf, colourOf } from "./colours.js";
import { find, html, show } from "./dom.js";
import { focusMap } from "./map.js";
import { ago, counted, nameOf, short } from "./words.js";

const ROWS = 8;
const STARS = [1, 2, 3, 4, 5];

const [input, list, history, receipt] = ["#user-id", "#list", "#history", "#receipt"].map(find);
const usualReceipt = receipt.textContent;
let userId = null;
let ratingScale = null;
let listed = [];
let latestLoad = 0;

// Whole steps up to the top of the scale where that fits, as 2, 4 ... 10, and otherwise even steps across it.
function ratingFor(stars) {
  const [low, high] = ratingScale;
  const fits = low >= 0 && high / 5 >= low;
  return Math.min(fits ? (high * stars) / 5 : low + ((high - low) * (stars - 1)) / 4, high);
}

function tell(text, kind = "quiet") {
  receipt.className = kind;
  show(receipt, text);
}

const reporting = (task) => (...given) => task(...given).catch((fault) => tell(fault.message, "bad"));

function described(item, detail, inFull = detail) {
  const category = categoryOf(item);
  return [
    html("span", { class: `dot ${colourOf(category)}`, title: category ?? "" }),
    html(
      "div",
      {},
      html("p", { class: "name", title: `${nameOf(item)} (${item.item_id})` }, nameOf(item)),
      html("p", { class: "detail quiet", title: inFull }, detail),
    ),
  ];
}

function historyRow(entry) {
  const did = entry.rating === null ? `weight ${entry.weight.toFixed(1)}` : `rated ${short(entry.rating)}`;
  return html("li", {}, ...described(entry, `${did} · ${ago(entry.timestamp)}`));
}

const CAUSES = {
  history: "Like items in this user's history",
  taste: "Suits this user's taste",
  met_before: "Met before, and may be wanted again",
  popular: "Popular now",
  filler: "Nothing better is known",
  exploring: "A new item, being tried out",
  rating: "High predicted rating",
  neighbours: "Liked by similar users",
};

function reasonFor(item) {
  const [first, ...others] = item.because;
  if (!first) return CAUSES[item.cause];
  return `Because of ${nameOf(first)}${others.length ? ` and ${others.length} more` : ""}`;
}

function listRow(item) {
  const button = (text, label, event, done) =>
    html("button", { type: "button", "aria-label": label, title: label, click: () => send(item, event, done) }, text);
  const stars = STARS.map(ratingFor).map((rating) =>
    button("★", `Rate ${short(rating)}`, { rating }, `Rating of ${short(rating)} for`),
  );
  const amounts = item.because.map((reason) => `${nameOf(reason)} adds ${reason.contribution.toFixed(2)} to the score`);
  return html(
    "li",
    { "data-item": item.item_id },
    ...described(item, reasonFor(item), amounts.join("\n")),
    html(
      "span",
      { class: "actions", role: "group", "aria-label": nameOf(item) },
      button("Click", "Click", { type: "click" }, "Click on"),
      button("Buy", "Buy", { type: "purchase" }, "Purchase of"),
      html("span", { class: "stars" }, ...stars),
    ),
  );
}

async function load() {
  const mine = ++latestLoad;
  const [user, answer] = await Promise.all([
    get("v1/users", { user_id: userId }),
    get("v1/recommendations", { user_id: userId, n: ROWS, explain: true }),
  ]);
  if (mine !== latestLoad) return;
  const met = user.history.slice(0, ROWS);
  listed = answer.items.map((item) => item.item_id);
  history.dataset.empty = "No history yet. Click, buy or rate something, and watch the list change.";
  list.dataset.empty = "No item is left to recommend.";
  show(find("#history-size"), user.known_user ? counted(user.history.length, "item") : "new user");
  show(find("#list-kind"), answer.variant !== "default" && `variant ${answer.variant}`);
  show(history, ...met.map(historyRow));
  show(list, ...answer.items.map(listRow));
  focusMap({ userId, listed, met: met.map((entry) => entry.item_id) });
}

// The event echoes no list id, so trying the page out does not count in an A/B test.
const send = reporting(async (item, event, done) => {
  if (list.ariaBusy) return;
  const [before, started, place] = [listed, performance.now(), listed.indexOf(item.item_id)];
  const byKeyboard = list.querySelector(":focus-visible");
  list.ariaBusy = true;
  try {
    await post("v1/events?wait=true", { user_id: userId, item_id: item.item_id, ...event });
    await load();
  } finally {
    list.ariaBusy = null;
  }
  const arrivals = [...list.children].filter((row) => !before.includes(row.dataset.item));
  for (const row of arrivals) row.classList.add("arrived");
  if (byKeyboard) list.children[place]?.querySelector("button").focus();
  const took = Math.round(performance.now() - started);
  const effect = `${counted(arrivals.length, "new item")} in the list, ${took} ms later.`;
  tell(`${done} ${nameOf(item)} learned. ${effect}`, "good");
});

export const showUser = reporting(async (id) => {
  input.value = userId = id;
  tell(usualReceipt);
  // The last user's rows go at once: their buttons would now act for this one.
  for (const rows of [history, list]) {
    rows.replaceChildren();
    rows.dataset.empty = "";
  }
  await load();
});

async function showRecentUser() {
  const before = userId;
  const { user_id: picked } = await get("dashboard/recent-user", { other_than: userId ?? "" });
  if (picked !== null && userId === before) await showUser(picked);
}

export const setRatingScale = (scale) => (ratingScale = scale);

// Holds still under the pointer, so that no row moves just as it is clicked.
export async function followVisitor() {
  if (list.ariaBusy || list.querySelector(":hover, :focus-visible")) return false;
  if (userId !== null) await load();
  else if (!input.value) await showRecentUser();
  return true;
}

find("#choose-user").addEventListener("submit", (event) => {
  event.preventDefault();
  showUser(input.value);
});
find("#recent-user").addEventListener("click", reporting(showRecentUser));
find("#new-user").addEventListener("click", () => showUser(`guest-${Math.random().toString(36).slice(2, 10)}`));
