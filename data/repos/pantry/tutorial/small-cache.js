/** A map that forgets the entry that was used longest ago. */
export class Cache {
  #entries = new Map();

  constructor(limit = 8) {
    this.limit = limit;
  }

  get(key) {
    if (!this.#entries.has(key)) {
      return undefined;
    }
    const value = this.#entries.get(key);
    this.set(key, value);
    return value;
  }

  set(key, value) {
    this.#entries.delete(key);
    this.#entries.set(key, value);
    if (this.#entries.size > this.limit) {
      this.#entries.delete(this.#entries.keys().next().value);
    }
  }
}
