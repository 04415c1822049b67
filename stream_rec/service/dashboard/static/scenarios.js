// The scenario editor. The preview is an ordinary request, so nothing changes for users until Save.

import { get, latestOnly, post, put, remove } from "./api.js";
import { afterTyping, find, html, show } from "./dom.js";
import { notice } from "./notices.js";
import { itemRow, reasonsFor } from "./rows.js";
import { fillForm, readForm } from "./scenario-form.js";

const NEEDS_AN_ITEM = ["similar", "bought_together"];
const MOST_FIELDS = 8;

const [form, chooser, preview] = ["#scenario-form", "#scenario-choice", "#preview"].map(find);
const [name, user, item] = ["#scenario-name", "#preview-user", "#preview-item"].map(find);
const saving = notice("#scenario-notice");
const previewing = notice("#preview-notice");
let stored = new Map();
let properties = [];

// Asks for the properties that the rules mention, so that the preview shows why an item passed.
function previewRequest() {
  const draft = readForm();
  const conditions = [draft.filter, ...(draft.boosts ?? []).map((boost) => boost.filter)].join(" ");
  const mentioned = properties.filter((each) => conditions.includes(each) || Object.hasOwn(draft.max_per ?? {}, each));
  const strategy = draft.strategy ?? (draft.type ? "trending" : "ranking");
  const needsItem = NEEDS_AN_ITEM.includes(strategy) || /\bitem\./i.test(conditions.replaceAll(/'[^']*'/g, ""));
  item.parentElement.hidden = !needsItem;
  return {
    fields: mentioned.slice(0, MOST_FIELDS),
    ...draft,
    ...(needsItem && item.value && { item_id: item.value }),
    ...(user.value && { user_id: user.value }),
    strategy,
    explain: true,
  };
}

const readPreview = latestOnly(async () => post("v1/recommendations", previewRequest()));

async function showPreview() {
  try {
    const answer = await readPreview();
    if (!answer) return;
    show(preview, ...answer.items.map((each) => itemRow(each, reasonsFor(each))));
    previewing.tell();
  } catch (fault) {
    previewing.fail(fault);
  }
  preview.classList.toggle("stale", find("#preview-notice").matches(".bad"));
}

function showButtons() {
  show(find("#save-scenario"), stored.has(name.value) ? "Replace" : "Save");
  find("#delete-scenario").hidden = !stored.has(name.value);
}

async function loadStored(chosen = chooser.value) {
  const { scenarios } = await get("v1/scenarios");
  stored = new Map(scenarios.map((scenario) => [scenario.name, scenario]));
  const option = (value, label = value) => html("option", { value }, label);
  show(chooser, option("", "New scenario"), ...[...stored.keys()].sort().map((each) => option(each)));
  chooser.value = stored.has(chosen) ? chosen : "";
  showButtons();
}

export async function followScenarios() {
  if (document.activeElement !== chooser) await loadStored();
  await showPreview();
}

export function setProperties(names) {
  properties = names;
  show(find("#property-names"), names.length > 0 && `Properties: ${names.join(", ")}`);
}

const save = saving.reporting(async (named) => {
  await showPreview();
  const isEmpty = !preview.children.length && !preview.matches(".stale");
  if (isEmpty && !confirm("No item passes in the preview. Save all the same?")) return;
  await put("v1/scenarios?wait=true", { ...readForm(), name: named });
  await loadStored(named);
  saving.tell(`Saved. Requests with scenario=${named} use it now.`, "good");
});

const erase = saving.reporting(async (named) => {
  if (!confirm(`Delete ${named}? Requests that name it will be refused.`)) return;
  await remove("v1/scenarios", { name: named, wait: true });
  await loadStored();
  saving.tell(`Deleted ${named}. Save brings it back.`, "good");
});

const previewSoon = afterTyping(showPreview);
for (const typedIn of [form, user, item]) typedIn.addEventListener("input", previewSoon);
form.addEventListener("input", () => {
  saving.tell();
  showButtons();
});
// Only the button saves: Enter in a field must not put a half-tried rule in front of shoppers.
form.addEventListener("submit", (event) => event.preventDefault());
find("#save-scenario").addEventListener("click", () => name.reportValidity() && save(name.value));
find("#delete-scenario").addEventListener("click", () => erase(name.value));
chooser.addEventListener("change", () => {
  fillForm(stored.get(chooser.value) ?? {});
  form.dispatchEvent(new Event("input"));
});
for (const [event, input] of Object.entries({ usershown: user, itemshown: item })) {
  addEventListener(event, ({ detail: id }) => {
    input.value = id;
    previewSoon();
  });
}
