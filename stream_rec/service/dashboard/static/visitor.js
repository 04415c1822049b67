// One user's history beside their list, with buttons that send events as that user.

import { address, onAddressed } from "./address.js";
import { get, latestOnly, post } from "./api.js";
import { find, html, show } from "./dom.js";
import { focusMap } from "./map.js";
import { notice } from "./notices.js";
import { itemRow, reasonsFor } from "./rows.js";
import { ago, counted, deedOf, nameOf, short, whole } from "./words.js";

const ROWS = 8;
const FIRST_HISTORY_ROWS = 50;
const STARS = [1, 2, 3, 4, 5];
const DOUBLE_CLICK_MS = 500;
const TOUCH_HOLD_MS = 3000;

const [input, list, history, allHistory] = ["#user-id", "#list", "#history", "#all-history"].map(find);
const { tell, reporting } = notice("#receipt");
let userId = null;
let ratingScale = null;
let listed = [];
let historyRows = FIRST_HISTORY_ROWS;
let pointing = false;
let touchTimer;

// Whole steps up to the top of the scale where that fits, as 2, 4 ... 10, and otherwise even steps across it.
function ratingFor(stars) {
  const [low, high] = ratingScale;
  const fits = low >= 0 && high / 5 >= low;
  return Math.min(fits ? (high * stars) / 5 : low + ((high - low) * (stars - 1)) / 4, high);
}

function deedsOn(entry) {
  const deeds = entry.types.filter((type) => type !== "rating").map(deedOf);
  if (entry.rating !== null) deeds.push(`rated ${short(entry.rating)}`);
  return [deeds.join(", "), entry.events > 1 && counted(entry.events, "event"), ago(entry.timestamp)];
}

// `entry` is the item's in the history, if it has one.
function listRow(item, entry) {
  const button = (text, label, event, done) => {
    const click = ({ detail: clicks }) => clicks > 1 || send(item, event, done);
    return html("button", { type: "button", "aria-label": label, title: label, click }, text);
  };
  const stars = STARS.map(ratingFor).map((rating) =>
    button("★", `Rate ${short(rating)}`, { rating }, `Rating of ${short(rating)} for`),
  );
  return itemRow(
    item,
    [...reasonsFor(item), ...(entry ? deedsOn(entry) : [])],
    html(
      "span",
      { class: "actions", role: "group", "aria-label": nameOf(item) },
      button("Click", "Click", { type: "click" }, "Click on"),
      button("Buy", "Buy", { type: "purchase" }, "Purchase of"),
      html("span", { class: "stars" }, ...stars),
    ),
  );
}

const read = latestOnly(() =>
  Promise.all([
    get("v1/users", { user_id: userId }),
    get("v1/recommendations", { user_id: userId, n: ROWS, explain: true }),
  ]),
);

async function load() {
  const [user, answer] = (await read()) ?? [];
  if (!user) return;
  listed = answer.items.map((item) => item.item_id);
  history.dataset.empty = "No history yet. Click, buy or rate something, and watch the list change.";
  list.dataset.empty = "No item is left to recommend.";
  show(find("#history-size"), user.known_user ? counted(user.history.length, "item") : "new user");
  show(find("#list-kind"), answer.variant && answer.variant !== "default" && `variant ${answer.variant}`);
  show(find("#attributes"), Object.entries(user.attributes).map((pair) => pair.join(" ")).join(" · "));
  show(history, ...user.history.slice(0, historyRows).map((entry) => itemRow(entry, deedsOn(entry))));
  show(allHistory, `Show all ${whole(user.history.length)}`);
  allHistory.hidden = user.history.length <= historyRows;
  const entries = new Map(user.history.map((entry) => [entry.item_id, entry]));
  show(list, ...answer.items.map((item) => listRow(item, entries.get(item.item_id))));
  focusMap({ userId, listed, met: user.history.slice(0, ROWS).map((entry) => entry.item_id) });
}

// The event echoes no list id, so trying the page out does not count in an A/B test.
const send = reporting(async (item, event, done) => {
  if (list.ariaBusy) return;
  const sender = userId;
  if (input.value && input.value !== sender) {
    await showUser(input.value);
    return tell(`Nothing was sent, since that list was for ${sender}. This one is for ${userId}.`, "warn");
  }
  const [before, started, place] = [listed, performance.now(), listed.indexOf(item.item_id)];
  const byKeyboard = list.querySelector(":focus-visible");
  list.ariaBusy = true;
  try {
    await post("v1/events?wait=true", { user_id: sender, item_id: item.item_id, ...event });
    await load();
  } finally {
    // Another item may now lie under the pointer, so the second half of a double tap must not count.
    setTimeout(() => (list.ariaBusy = null), started + DOUBLE_CLICK_MS - performance.now());
  }
  const arrivals = [...list.children].filter((row) => !before.includes(row.dataset.item));
  for (const row of arrivals) row.classList.add("arrived");
  if (byKeyboard) list.children[place]?.querySelector("button").focus();
  const took = Math.round(performance.now() - started);
  const effect = `${counted(arrivals.length, "new item")} in the list, ${took} ms later.`;
  tell(`${done} ${nameOf(item)} learned for ${sender}. ${effect}`, "good");
});

export const showUser = reporting(async (id) => {
  input.value = userId = id;
  historyRows = FIRST_HISTORY_ROWS;
  address("user", id);
  dispatchEvent(new CustomEvent("usershown", { detail: id }));
  show(find("#acting"), "The buttons send real events, which the model keeps, as ", html("b", {}, id), ".");
  tell();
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

// The list holds still while someone is on it, so that no row moves just as it is pressed.
function isPaused() {
  const paused = pointing || list.querySelector(":focus-visible") !== null;
  find("#paused").hidden = !paused;
  return paused;
}

function point(isOnList) {
  pointing = isOnList;
  isPaused();
}

export async function followVisitor() {
  if (isPaused() || list.ariaBusy) return false;
  if (userId !== null) await load();
  else if (!input.value) await showRecentUser();
  return true;
}

export const setRatingScale = (scale) => (ratingScale = scale);
export const openAddressedUser = () => onAddressed("user", (id) => id === userId || showUser(id));

list.addEventListener("pointerenter", () => {
  clearTimeout(touchTimer);
  point(true);
});
list.addEventListener("pointerleave", ({ pointerType }) => {
  touchTimer = setTimeout(point, pointerType === "touch" ? TOUCH_HOLD_MS : 0, false);
});
for (const change of ["focusin", "focusout"]) list.addEventListener(change, () => setTimeout(isPaused));
allHistory.addEventListener("click", () => {
  historyRows = Infinity;
  reporting(load)();
});
find("#choose-user").addEventListener("submit", (event) => {
  event.preventDefault();
  showUser(input.value);
});
find("#recent-user").addEventListener("click", reporting(showRecentUser));
find("#new-user").addEventListener("click", () => showUser(`guest-${Math.random().toString(36).slice(2, 10)}`));
