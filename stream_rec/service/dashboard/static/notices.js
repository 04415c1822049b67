// A panel's line for receipts and errors. An error from an outage goes away with the outage.

import { find, show } from "./dom.js";

const LEAST_SHOWN_MS = 2000;
const passing = new Map();

export function notice(selector) {
  const line = find(selector);
  const tell = (text = "", kind = "quiet") => {
    passing.delete(line);
    line.className = `notice ${kind}`;
    show(line, text);
  };
  const fail = (fault) => {
    tell(fault.message, "bad");
    if (fault.passes) passing.set(line, { since: performance.now(), clear: tell });
  };
  return { tell, fail, reporting: (task) => (...given) => task(...given).catch(fail) };
}

// Call this while all is well. Returns whether there was any to clear.
export function clearPassingFaults() {
  const old = [...passing.values()].filter(({ since }) => performance.now() - since > LEAST_SHOWN_MS);
  for (const { clear } of old) clear();
  return old.length > 0;
}
