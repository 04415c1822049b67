// Keeps the page current, and says when a server is away or a key is needed.

import { forgetKey, get, hasKey, keepKey } from "./api.js";
import { find, html, show } from "./dom.js";
import { followItems, openAddressedItem } from "./items.js";
import { onUserPicked, refreshMap } from "./map.js";
import { clearPassingFaults } from "./notices.js";
import { showRejects } from "./rejects.js";
import { followScenarios, setProperties } from "./scenarios.js";
import { showTiles } from "./tiles.js";
import { showVariants } from "./variants.js";
import { followVisitor, openAddressedUser, setRatingScale, showUser } from "./visitor.js";
import { showWelcome } from "./welcome.js";
import { plural, whole } from "./words.js";

const FIGURES_MS = 1000;
const FIGURES_PATIENCE_MS = 8000;
const MODEL_MS = 4000;
const STALL_MS = 8000;

// These read the model, which costs more than the figures do, so they run less often and only after a change.
const followers = [followVisitor, refreshMap, followScenarios, followItems].map((run) => ({ run, shown: null, due: 0 }));
const openers = [openAddressedUser, openAddressedItem];

let progress = { version: null, time: 0 };

function readAllAgain() {
  for (const follower of followers) follower.shown = null;
}

function showState(kind, text, fault = "") {
  document.body.dataset.state = kind;
  show(find("#state"), text);
  show(find("#fault"), fault);
  find("#fault").hidden = !fault;
  find("#sign-in").hidden = kind !== "locked";
  find("#forget-key").hidden = !hasKey();
}

function showHealth({ lag, version }) {
  if (!lag || version !== progress.version) progress = { version, time: performance.now() };
  if (lag === null) {
    showState("partial", "Kafka is away", "Kafka does not answer. Lists are still served, but nothing new is learned.");
  } else if (performance.now() - progress.time > STALL_MS) {
    showState("partial", "Not learning", "Events wait, and no consumer takes them. Start one, or read its log.");
  } else {
    showState("live", "Live");
    if (clearPassingFaults()) readAllAgain();
  }
}

function showFigures(figures) {
  const totals = Object.entries({ event: figures.events_learned, user: figures.users, item: figures.items }).map(
    ([noun, number]) => html("span", {}, html("b", {}, whole(number)), ` ${plural(number, noun)}`),
  );
  find("main").hidden = false;
  show(find("#note"), figures.note);
  show(find("#totals"), ...totals);
  setRatingScale(figures.rating_scale);
  setProperties(figures.properties);
  for (const part of [showHealth, showWelcome, showTiles, showVariants, showRejects]) part(figures);
  for (const open of openers.splice(0)) open();
}

async function follow(follower, version) {
  if (follower.shown === version || performance.now() < follower.due) return;
  follower.due = Infinity;
  const ran = (await follower.run().catch(() => false)) !== false;
  if (ran) follower.shown = version;
  follower.due = ran ? performance.now() + MODEL_MS : 0;
}

function askForKey({ status }) {
  const refusal = status === 403 ? "That key can only read lists." : "The service does not know that key.";
  show(find("#key-fault"), hasKey() && refusal);
  forgetKey();
  find("main").hidden = true;
  showState("locked", "Locked");
  find("#key").focus();
}

async function poll() {
  try {
    if (!document.hidden) {
      const figures = await get("dashboard/figures", {}, FIGURES_PATIENCE_MS);
      showFigures(figures);
      for (const follower of followers) follow(follower, figures.version);
    }
  } catch (fault) {
    if (fault.status === 401 || (fault.status === 403 && hasKey())) return askForKey(fault);
    readAllAgain();
    showState("away", "Reconnecting", fault.message);
  }
  setTimeout(poll, FIGURES_MS);
}

find("#sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  keepKey(find("#key").value.trim());
  event.target.reset();
  showState("connecting", "Connecting");
  poll();
});
find("#forget-key").addEventListener("click", () => {
  forgetKey();
  location.reload();
});
// These are no links, since the address's fragment holds the user and the item.
for (const button of document.querySelectorAll("[data-goes-to]")) {
  button.addEventListener("click", () => find(button.dataset.goesTo).scrollIntoView());
}
onUserPicked(showUser);
poll();
