// A client of the query service. `schema.ts` is generated from the service's OpenAPI schema: see docs/contributing.md.

import type { components } from "./schema.js";

type Schemas = components["schemas"];

/** A number over 2^53 loses digits in JavaScript, so give such an id as text. */
export type Id = string | number;
export type Event = Schemas["Event"];
export type ItemUpdate = Schemas["ItemUpdate"];
export type UserUpdate = Schemas["UserUpdate"];
export type Scenario = Schemas["Scenario"];
export type ListRequest = Schemas["ListRequest"];
export type PageRequest = Schemas["PageRequest"];
export type ScoredItem = Schemas["ScoredItem"];
export type Recommendations = Schemas["Recommendations"];
export type Receipt = Schemas["Receipt"];

export interface ClientOptions {
  url?: string;
  apiKey?: string;
  timeoutMs?: number;
}

export interface WriteOptions {
  /** Answer only once the next read will see the change. */
  wait?: boolean;
}

export class StreamRecError extends Error {
  override name = "StreamRecError";

  /** `status` is undefined if the service did not answer. */
  constructor(message: string, readonly status?: number, options?: ErrorOptions) {
    super(message, options);
  }

  /** Whether the same call may work later. Give events an `event_id`, so that a retry counts once. */
  get retryable(): boolean {
    return this.status === undefined || [502, 503, 504].includes(this.status);
  }
}

/** Every method rejects with a `StreamRecError`. */
export class Client {
  readonly #base: string;
  readonly #headers: Record<string, string>;
  readonly #timeoutMs: number;

  constructor({ url = "http://127.0.0.1:8000", apiKey, timeoutMs = 40_000 }: ClientOptions = {}) {
    this.#base = `${url.replace(/\/+$/, "")}/v1/`;
    this.#headers = { "Content-Type": "application/json", ...(apiKey ? { "X-API-Key": apiKey } : {}) };
    this.#timeoutMs = timeoutMs;
  }

  recommend(request: ListRequest): Promise<Recommendations> {
    return this.#call("POST", "recommendations", {}, request);
  }

  /** A user's items, best first, fetched `n` at a time as they are needed. */
  async *browse(request: ListRequest): AsyncGenerator<ScoredItem> {
    let cursor = request.cursor;
    do {
      const page = await this.recommend({ ...request, cursor });
      yield* page.items;
      cursor = page.next_cursor;
    } while (cursor);
  }

  similarItems(request: ListRequest & { item_id: Id }): Promise<Schemas["SimilarItems"]> {
    return this.#call("POST", "similar-items", {}, request);
  }

  /** For one item, or for those in a cart. */
  boughtTogether(request: ListRequest & { item_id: Id | Id[] }): Promise<Schemas["SimilarItems"]> {
    return this.#call("POST", "bought-together", {}, request);
  }

  trending(request: ListRequest = {}): Promise<Schemas["Page"]> {
    return this.#call("POST", "trending", {}, request);
  }

  /** Several lists, with no item twice. */
  page(request: PageRequest): Promise<Schemas["Lists"]> {
    return this.#call("POST", "page", {}, request);
  }

  predict(pairs: Schemas["Pair"][]): Promise<Schemas["Predictions"]> {
    return this.#call("POST", "predict", {}, pairs);
  }

  similarUsers(userId: Id, options: { n?: number; threshold?: number } = {}): Promise<Schemas["SimilarUsers"]> {
    return this.#call("GET", "similar-users", { user_id: userId, ...options });
  }

  user(userId: Id): Promise<Schemas["UserRecord"]> {
    return this.#call("GET", "users", { user_id: userId });
  }

  item(itemId: Id): Promise<Schemas["ItemRecord"]> {
    return this.#call("GET", "items", { item_id: itemId });
  }

  scenario(name: string): Promise<Scenario> {
    return this.#call("GET", "scenarios", { name });
  }

  scenarios(): Promise<Schemas["Scenarios"]> {
    return this.#call("GET", "scenarios", {});
  }

  status(): Promise<Record<string, unknown>> {
    return this.#call("GET", "status", {});
  }

  send(events: Event | Event[], options: WriteOptions = {}): Promise<Receipt> {
    return this.#call("POST", "events", options, events);
  }

  putItems(items: ItemUpdate | ItemUpdate[], options: WriteOptions = {}): Promise<Receipt> {
    return this.#call("PUT", "items", options, items);
  }

  putUsers(users: UserUpdate | UserUpdate[], options: WriteOptions = {}): Promise<Receipt> {
    return this.#call("PUT", "users", options, users);
  }

  putScenarios(scenarios: Scenario | Scenario[], options: WriteOptions = {}): Promise<Receipt> {
    return this.#call("PUT", "scenarios", options, scenarios);
  }

  deleteItem(itemId: Id, options: WriteOptions = {}): Promise<Receipt> {
    return this.#call("DELETE", "items", { item_id: itemId, ...options });
  }

  deleteUser(userId: Id, options: WriteOptions = {}): Promise<Receipt> {
    return this.#call("DELETE", "users", { user_id: userId, ...options });
  }

  deleteScenario(name: string, options: WriteOptions = {}): Promise<Receipt> {
    return this.#call("DELETE", "scenarios", { name, ...options });
  }

  async #call<Answer>(method: string, route: string, query: object, body?: unknown): Promise<Answer> {
    const given = Object.entries(query).filter(([, value]) => value !== undefined);
    const address = `${this.#base}${route}?${new URLSearchParams(given)}`;
    const request = { method, headers: this.#headers, body: JSON.stringify(body) };
    let response: Response, text: string;
    try {
      response = await fetch(address, { ...request, signal: AbortSignal.timeout(this.#timeoutMs) });
      text = await response.text();
    } catch (cause) {
      throw new StreamRecError(`Cannot reach the service at ${this.#base}`, undefined, { cause });
    }
    if (!response.ok) throw new StreamRecError(causeOf(text, response.status), response.status);
    return JSON.parse(text);
  }
}

function causeOf(text: string, status: number): string {
  try {
    const { detail }: { detail: string | Schemas["ValidationError"][] } = JSON.parse(text);
    return typeof detail === "string" ? detail : detail.map((fault) => `${fault.loc.join(".")}: ${fault.msg}`).join("; ");
  } catch {
    return `The service answered ${status}.`; // A proxy's own error page.
  }
}
