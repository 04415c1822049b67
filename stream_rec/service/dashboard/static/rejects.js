// Rejected messages, a line for each kind of cause, and a sign in the header that leads to them.

import { find, html, show } from "./dom.js";
import { ago, counted, whole } from "./words.js";

function line({ cause, count, topic, partition, offset, time }) {
  const place = `Latest ${ago(time)} · ${topic}, partition ${partition}, offset ${offset}`;
  return html(
    "li",
    {},
    html("div", {}, html("code", {}, cause), html("p", { class: "quiet" }, place)),
    html("span", { class: "times" }, `×${whole(count)}`),
  );
}

export function showRejects({ rejects, events_rejected: total, command_flags: flags }) {
  const command = html("code", {}, `stream-rec dead-letters ${flags}`.trim());
  find("#reject-sign").hidden = !total;
  show(find("#reject-sign"), `${whole(total)} rejected`, rejects.length > 0 && `, of ${counted(rejects.length, "kind")}`);
  show(find("#reject-count"), ...(total ? [`${whole(total)} in all; `, command, " lists them"] : []));
  show(find("#rejects ol"), ...rejects.toSorted((one, other) => other.count - one.count).map(line));
}
