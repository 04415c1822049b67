// The user and the item on show are kept in the address, after the #, so that no server's log holds an id.

const current = () => new URLSearchParams(location.hash.slice(1));

export const addressed = (name) => current().get(name) || null;

export function address(name, value) {
  const next = current();
  next.set(name, value);
  history.replaceState(null, "", `#${next}`);
}

// Calls `listener` with the value now, and again when someone edits the address.
export function onAddressed(name, listener) {
  const tell = () => addressed(name) && listener(addressed(name));
  addEventListener("hashchange", tell);
  tell();
}
