// Numbers, times and items as the page writes them.

// A smaller sample gets counts, and no rate or verdict.
export const LEAST_SAMPLE = 100;

export const whole = (number) => Math.round(number).toLocaleString("en");
export const plural = (number, noun) => (number === 1 ? noun : `${noun}s`);
export const counted = (number, noun) => `${whole(number)} ${plural(number, noun)}`;
export const percent = (share, digits = 1) => `${(100 * share).toFixed(digits)}%`;
export const short = (number) => String(Number(number.toPrecision(4)));
export const nameOf = (item) => item.title || item.item_id;

const UNITS = [["y", 31557600], ["d", 86400], ["h", 3600], ["min", 60]];

export function ago(epochSeconds) {
  const seconds = Date.now() / 1000 - epochSeconds;
  const [unit, size] = UNITS.find(([, size]) => seconds >= size) ?? [];
  return unit ? `${Math.floor(seconds / size)} ${unit} ago` : "just now";
}

export const valueOf = (value) => (Array.isArray(value) ? value.join(", ") : String(value));
export const dateOf = (epochSeconds) => new Date(epochSeconds * 1000).toLocaleString();

const DEEDS = new Map([
  ["purchase", "bought"],
  ["favorite", "marked as a favourite"],
  ["add_to_cart", "added to the cart"],
  ["view", "viewed"],
  ["click", "clicked"],
  ["dislike", "disliked"],
  ["impression", "shown"],
  ["rating", "rated"],
]);

// A type that the settings add keeps its own name.
export const deedOf = (type) => DEEDS.get(type) ?? type.replaceAll("_", " ");
