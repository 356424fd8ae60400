import assert from "node:assert";
import { test } from "node:test";
import { Cache } from "../src/cache.js";

test("the oldest entry goes first", () => {
  const cache = new Cache(2);
  for (const key of ["a", "b", "c"]) {
    cache.set(key, key.toUpperCase());
  }
  assert.equal(cache.get("a"), undefined);
  assert.equal(cache.get("c"), "C");
});
