"""Looks for files that get past the parser's limits, in every grammar. It takes two minutes.

    python scripts/fuzz_grammars.py [--seed 0] [--cases 150] [LANGUAGE ...]

A case repeats a few of a grammar's own tokens, which is what makes a parser pile things up. Each is
tried small, and the slowest of each language again at 30 kB. The script fails if one of them raises
anything but `UnparsableError`, takes over `--seconds`, or takes a process past 350 MB.
"""

import argparse
import random
import resource
import signal
import sys
import time
from itertools import islice

from codemill.syntax import UnparsableError, find_spans, parsed_languages
from codemill.syntax.parsing import grammar

SMALL, LARGE, SLOWEST = 600, 30_000, 3
PLAIN = ["a", "a ", "A", "1", "\n", "\n ", " ", '"', "'", "\\", "円", "\U0010ffff"]


def cases(language, chance):
    """Yield what comes first, what is repeated, and what is then repeated as often."""
    parser = grammar(language.grammar)
    kinds = (kind for kind in range(parser.node_kind_count) if not parser.node_kind_is_named(kind))
    tokens = sorted(
        {parser.node_kind_for_id(kind) for kind in filter(parser.node_kind_is_visible, kinds)}
    )
    signs = [token for token in tokens if not token[:1].isalpha()]
    signs += [mark for marks in language.comments for mark in marks.split()]
    groups = [signs, signs, PLAIN, [token + " " for token in tokens if token[:1].isalpha()]]

    def some(least, most):
        count = chance.randint(least, most)
        return "".join(chance.choice(chance.choice(groups)) for _ in range(count))

    while True:
        yield "<?php " * (language.name == "php") + some(0, 1), some(1, 4), some(0, 1)


def timed(case, size, language, limit):
    """The seconds that a case takes, and what came of it."""
    head, unit, tail = case
    count = size // (len(unit + tail) or 1)
    source, start = (head + unit * count + tail * count).encode(), time.monotonic()
    signal.alarm(limit)
    try:
        find_spans(source, language)
        outcome = "tagged"
    except UnparsableError:
        outcome = "refused"
    except TimeoutError:
        outcome = "STALLED"
    signal.alarm(0)
    return time.monotonic() - start, outcome


def out_of_time(*_):
    raise TimeoutError


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("languages", nargs="*", default=[*parsed_languages()])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--cases", type=int, default=150, help="for each language")
    parser.add_argument("--seconds", type=int, default=60, help="for one case")
    options = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_AS, (2 * 10**9,) * 2)
    signal.signal(signal.SIGALRM, out_of_time)
    failed = False
    for name in options.languages:
        language, chance = parsed_languages()[name], random.Random(f"{options.seed} {name}")
        find_spans(b"", language)  # loads the grammar
        drawn = list(islice(cases(language, chance), options.cases))
        drawn.sort(key=lambda case: -timed(case, SMALL, language, options.seconds)[0])
        for case in drawn[:SLOWEST]:
            seconds, outcome = timed(case, LARGE, language, options.seconds)
            print(f"{name:12}{outcome:9}{seconds:5.1f} s  {case!r}", flush=True)
            failed |= outcome == "STALLED"
    megabytes = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss // 1000
    print(f"The largest process that ended took {megabytes} MB.")
    sys.exit(failed or megabytes > 350)


if __name__ == "__main__":
    main()
