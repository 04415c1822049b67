// A scenario as a form, and back. Parameters with no field of their own are edited as JSON.

import { find, html } from "./dom.js";

const form = find("#scenario-form");
const fields = form.elements;

const text = (label, placeholder) => ({ "aria-label": label, placeholder, spellcheck: false, autocomplete: "off" });
const number = (label, placeholder) => ({ ...text(label, placeholder), type: "number", step: "any" });

// Each kind of rule is rows of a text and a number.
const RULES = {
  boosts: {
    inputs: [text("Boost's filter", "brand = 'Acme'"), number("Factor", "× 2")],
    toRows: (boosts) => boosts.map((boost) => [boost.filter, boost.factor]),
    fromRows: (rows) => rows.map(([filter, factor]) => ({ filter, factor })),
  },
  pins: {
    inputs: [text("Pinned item", "Item id"), number("Position", "Position")],
    toRows: (pins) => pins.map((pin) => [pin.item_id, pin.position]),
    fromRows: (rows) => rows.map(([item_id, position]) => ({ item_id, position })),
  },
  max_per: {
    inputs: [text("Capped property", "brand"), number("At most", "At most")],
    toRows: Object.entries,
    fromRows: Object.fromEntries,
  },
};

const rowsOf = (kind) => form.querySelector(`[data-rule="${kind}"] ol`);

function ruleRow(kind, values = []) {
  const inputs = RULES[kind].inputs.map((attributes, at) => html("input", { ...attributes, value: values[at] ?? "" }));
  const remove = () => {
    row.remove();
    form.dispatchEvent(new Event("input"));
  };
  const row = html("li", {}, ...inputs, html("button", { type: "button", "aria-label": "Remove", click: remove }, "×"));
  return row;
}

export function fillForm({ name = "", strategy = "", filter = "", ...others }) {
  for (const [kind, rule] of Object.entries(RULES)) {
    rowsOf(kind).replaceChildren(...rule.toRows(others[kind] ?? []).map((values) => ruleRow(kind, values)));
    delete others[kind];
  }
  const more = Object.keys(others).length ? JSON.stringify(others) : "";
  for (const [field, value] of Object.entries({ name, strategy, filter, more })) fields[field].value = value;
}

function moreParameters() {
  try {
    const more = JSON.parse(fields.more.value.trim() || "{}");
    if (more?.constructor === Object) return more;
  } catch {} // The same advice serves both faults.
  throw new Error('Other parameters must be a JSON object, such as {"n": 6}.');
}

// All but the name. Throws an Error that can be shown.
export function readForm() {
  const scenario = moreParameters();
  for (const field of ["strategy", "filter"]) if (fields[field].value.trim()) scenario[field] = fields[field].value;
  for (const [kind, rule] of Object.entries(RULES)) {
    const filled = [...rowsOf(kind).children].filter((row) => row.children[0].value || row.children[1].value);
    const rows = filled.map(({ children: [what, amount] }) => [what.value, amount.valueAsNumber]);
    if (rows.length) scenario[kind] = rule.fromRows(rows);
  }
  return scenario;
}

for (const kind of Object.keys(RULES)) {
  form.querySelector(`[data-rule="${kind}"] > button`).addEventListener("click", () => {
    rowsOf(kind).appendChild(ruleRow(kind)).firstChild.focus();
  });
}
