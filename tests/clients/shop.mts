// A shop's server, as test_typescript.py compiles and runs it against a real service.

import assert from "node:assert/strict";
import { Client, StreamRecError, type ScoredItem } from "stream-rec";

const url = process.argv[2];
const client = new Client({ url, apiKey: "admin" });
const wait = { wait: true };
const ids = ({ items }: { items: ScoredItem[] }) => items.map((item) => item.item_id);
const odd = "a/b?c=d&e #ü";

const goods = ["tea", "pot", "cup", "jug", odd];
await client.putItems(goods.map((item_id, at) => ({ item_id, properties: { price: 10 * (at + 1) } })), wait);
await client.putUsers({ user_id: 7, attributes: { budget: 25 } }, wait);
const orders = [1, 2, 3, 7].flatMap((user_id) => ["tea", "pot"].map((item_id) => ({ user_id, item_id, type: "purchase" })));
assert.deepEqual(await client.send(orders, wait), { accepted: 8, stored: true });

const cheap = await client.recommend({ user_id: "new", filter: "price < :most", params: { most: 15 }, fields: ["price"] });
assert.deepEqual(cheap.items.map((item) => item.properties), [{ price: 10 }]);
assert.deepEqual(ids(await client.boughtTogether({ item_id: ["tea"] })), ["pot"]);
assert.equal(ids(await client.similarItems({ item_id: "tea", pins: [{ item_id: odd, position: 1 }] }))[0], odd);
assert.deepEqual(ids(await client.trending({ type: "purchase" })).sort(), ["pot", "tea"]);

const browsed: string[] = [];
for await (const item of client.browse({ user_id: "new", n: 2 })) browsed.push(item.item_id);
assert.deepEqual(browsed.sort(), [...goods].sort());

const scenario = { name: "within budget", filter: "price <= user.budget", include_seen: true };
await client.putScenarios(scenario, wait);
assert.deepEqual([await client.scenario(scenario.name)], (await client.scenarios()).scenarios);
const { lists } = await client.page({ user_id: 7, lists: [{ scenario: scenario.name }, { include_seen: true }] });
assert.deepEqual(lists.map((list) => list.items.length), [2, 3]);

assert.equal((await client.predict([{ user_id: 7, item_id: "tea" }])).predictions[0].known_user, true);
assert.equal((await client.similarUsers(7, { n: undefined })).known_user, true);
assert.equal((await client.item(odd)).properties?.price, 50);
assert.equal((await client.status()).events_learned, 8);
await Promise.all([client.deleteItem(odd, wait), client.deleteUser(7, wait), client.deleteScenario(scenario.name, wait)]);
assert.deepEqual([(await client.item(odd)).known_item, (await client.user(7)).known_user], [false, false]);

await assert.rejects(client.scenario(scenario.name), { status: 404 });
await assert.rejects(client.trending({ filter: "prise < 5" }), { status: 422, retryable: false, message: /prise/ });
// @ts-expect-error: a misspelled parameter does not compile.
await assert.rejects(client.trending({ fliter: "price < 5" }), StreamRecError);
await assert.rejects(new Client({ url }).status(), { status: 401 });
await assert.rejects(new Client({ url: process.argv[3] }).status(), { status: undefined, retryable: true });
