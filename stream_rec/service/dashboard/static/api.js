// Calls to the service. Addresses are relative, so that the page also works under a proxy's prefix.

const STORED_KEY = "stream-rec-key";
const PATIENCE_MS = 60_000;

export const hasKey = () => sessionStorage.getItem(STORED_KEY) !== null;
export const keepKey = (key) => sessionStorage.setItem(STORED_KEY, key);
export const forgetKey = () => sessionStorage.removeItem(STORED_KEY);

// The place of a 422 goes before its cause, as in "boosts.0.filter: ...".
function causeOf(body, status) {
  const first = body?.detail?.[0];
  if (!first?.msg) return body?.detail ?? `The service answered with status ${status}.`;
  const place = first.loc.slice(first.loc[1] === 0 ? 2 : 1).join(".");
  return place ? `${place}: ${first.msg}` : first.msg;
}

const fault = (message, status) => Object.assign(new Error(message), { status, passes: !status || status >= 500 });

// Throws an Error whose message can be shown. It has the HTTP `status`, and `passes` if it comes from an outage.
async function call(address, { patience = PATIENCE_MS, headers, ...options }) {
  const key = hasKey() ? { "X-API-Key": sessionStorage.getItem(STORED_KEY) } : {};
  const signal = AbortSignal.timeout(patience);
  const response = await fetch(address, { ...options, headers: { ...headers, ...key }, cache: "no-store", signal })
    .catch(() => Promise.reject(fault("The service does not answer.")));
  const body = await response.json().catch(() => null);
  if (response.ok && body) return body;
  throw fault(causeOf(body, response.status), response.status);
}

const withBody = (method) => (path, body) =>
  call(path, { method, headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) });

export const get = (path, query = {}, patience) => call(`${path}?${new URLSearchParams(query)}`, { patience });
export const remove = (path, query) => call(`${path}?${new URLSearchParams(query)}`, { method: "DELETE" });
export const post = withBody("POST");
export const put = withBody("PUT");

// Wraps a loader so that only its latest call counts: an earlier one that ends later gives null.
export function latestOnly(load) {
  let latest = 0;
  return async (...given) => {
    const mine = ++latest;
    const [outcome] = await Promise.allSettled([load(...given)]);
    if (mine !== latest) return null;
    if (outcome.status === "rejected") throw outcome.reason;
    return outcome.value;
  };
}
