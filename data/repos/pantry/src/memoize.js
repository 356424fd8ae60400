import { Cache } from "./cache.js";

/**
 * Remember what an async function returns. A failure is not remembered.
 */
export const memoize = (load, limit) => {
  const cache = new Cache(limit);
  return async function lookup(key) {
    let pending = cache.get(key);
    if (pending === undefined) {
      pending = load(key).catch((error) => {
        cache.set(key, undefined);
        throw error;
      });
      cache.set(key, pending);
    }
    return pending;
  };
};
