// Building the page. Strings become text nodes, so users' text is never read as markup.

export const find = (selector) => document.querySelector(selector);

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else node.setAttribute(name, value);
  }
  node.append(...children.filter(Boolean));
  return node;
}

// An attribute whose value is a function is a listener.
export const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

// Leaves equal content alone, so that a refresh does not undo a selection or repeat an announcement.
export function show(parent, ...children) {
  const next = fill(parent.cloneNode(), {}, children);
  if (!next.isEqualNode(parent)) parent.replaceChildren(...next.childNodes);
}

// Runs `task` once the typing has paused.
export function afterTyping(task, milliseconds = 250) {
  let timer;
  return () => {
    clearTimeout(timer);
    timer = setTimeout(task, milliseconds);
  };
}
