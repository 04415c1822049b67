// What to do with an empty model. Each command works as it is printed.

import { hasKey } from "./api.js";
import { find, show } from "./dom.js";

function curl(options, route, body) {
  const key = hasKey() ? ' -H "X-API-Key: $ADMIN_KEY"' : "";
  return `curl${options}${key} ${new URL(route, location)} -d '${JSON.stringify(body)}'`;
}

export function showWelcome({ events_learned: learned, rating_scale: scale, command_flags: flags }) {
  const item = { item_id: "sku-17", title: "Blue mug", properties: { price: 12.5 } };
  const loads = ["catalog items.csv", "replay events.csv"].map((command) => `stream-rec ${command} ${flags}`.trim());
  find("#welcome").hidden = learned > 0;
  find("#same-settings").hidden = flags !== "";
  show(find("#first-files"), loads.join("\n"));
  show(find("#first-item"), curl(" -X PUT", "v1/items", item));
  show(find("#first-event"), curl("", "v1/events", { user_id: "ana", item_id: item.item_id, rating: scale[1] }));
}
