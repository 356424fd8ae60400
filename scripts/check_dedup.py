"""Measures dedup against exact Jaccard similarity, on the corpus plus planted near-copies.

    python scripts/check_dedup.py [FOLDER]

The reference shares no code with the stage, apart from what counts as a licence header.
"""

import json
import math
import random
import re
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

import codemill
import corpus
from codemill.syntax.lexing import license_header

TOKEN = re.compile(r"[A-Za-z0-9_\x80-\U0010ffff]+|[^\0- ]")
HIGH, LOW, PLANTED = 0.85, 0.6, 2000


def shingle_set(text, width=5):
    tokens = TOKEN.findall(text)
    return {
        hash(tuple(tokens[at : at + width]))
        for at in range(max(len(tokens) - width + 1, bool(tokens)))
    }


def jaccard(a, b):
    shared = len(a & b)
    return shared / (len(a) + len(b) - shared) if a or b else 1.0


def mutated(text, rate, chance):
    return TOKEN.sub(
        lambda token: f" v{chance.getrandbits(24)} " if chance.random() < rate else token[0], text
    )


def named_match(detail):
    return re.fullmatch(r"of (.*?)( \(Jaccard .*\))?", detail)[1]


def similar_pairs(sets):
    """All pairs at `HIGH` or above. Such a pair shares one of the rarest shingles of each."""
    frequency = Counter(shingle for own in sets.values() for shingle in own)
    holders = defaultdict(list)
    for name, own in sets.items():
        rarest = sorted(own, key=lambda it: (frequency[it], it))[
            : len(own) - math.ceil(HIGH * len(own)) + 1
        ]
        for other in {other for shingle in rarest for other in holders.get(shingle, ())}:
            if (
                HIGH <= len(sets[other]) / len(own) <= 1 / HIGH
                and jaccard(own, sets[other]) >= HIGH
            ):
                yield other, name
        for shingle in rarest:
            holders[shingle].append(name)


def main(root):
    texts = {str(path.relative_to(root)): text for path, _, text in corpus.source_files(root)}
    chance = random.Random(0)
    for name in chance.sample(sorted(texts), min(PLANTED, len(texts))):
        header = license_header(texts[name])
        texts[f"planted/{name}"] = header + mutated(
            texts[name][len(header) :], chance.uniform(0, 0.06), chance
        )
    with tempfile.TemporaryDirectory() as folder:
        rows = (json.dumps({"path": name, "text": text}) + "\n" for name, text in texts.items())
        Path(folder, "all.jsonl").write_text("".join(rows))
        stages = ["dedup", {"train": {"sample_size": "1MB"}}, "encode", "shard"]
        ledger = codemill.run(
            {"sources": [f"{folder}/all.jsonl"], "stages": stages}, f"{folder}/out", progress=False
        ).ledger()
    removed = {
        it["path"]: named_match(it["detail"]).removeprefix("all/")
        for it in ledger.to_pylist()
        if it["stage"] == "dedup"
    }

    sets = {name: shingle_set(text[len(license_header(text)) :]) for name, text in texts.items()}
    pairs = list(similar_pairs(sets))
    recall = sum(a in removed or b in removed for a, b in pairs) / len(pairs)
    least = min(jaccard(sets[name], sets[match]) for name, match in removed.items())
    orphans = sum(match in removed for match in removed.values())
    print(f"{len(texts):,} files, {len(removed):,} removed")
    print(f"recall {recall:.4f} on {len(pairs):,} pairs at {HIGH} or above")
    print(f"the least similar named match is at {least:.3f}; {orphans} named matches were not kept")
    return recall < 0.98 or least < LOW or orphans > 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]) if sys.argv[1:] else corpus.ensure() / "full"))
