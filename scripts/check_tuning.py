"""The table in docs/benchmarks.md: SmolLM2-135M untuned, tuned on `fim`, and tuned on `complete`.

    python scripts/check_tuning.py FOLDER flask express gin --cutoff 2025-01-01 --tokens 340000

Both tunings read that many tokens of the repositories as they were at the cutoff, with the guide's
own code. The models are scored on what later commits added. It goes on from wherever it was
stopped, and leaves `FOLDER/table.md`.
"""

import argparse
import json
import re
import time
from contextlib import chdir
from pathlib import Path

import codemill

BASE, ROW = "HuggingFaceTB/SmolLM2-135M", 512
GUIDE = Path(__file__).resolve().parent.parent / "docs/tuning.md"
ROWS_IN_A_STEP = 4  # as in the guide
LEARNING_RATE = 1e-3  # twice the guide's, since the run is short
TUNINGS = {"fim": {"fim": {"rate": 1}}, "complete": {"complete": {"lines_per_sample": 25}}}
COMMITS = {"complete": {"max_per_commit": 2, "samples": None}}


def built(name, stage, repositories, cutoff, history=False):
    layout = {"fim": "spm"} if "complete" in stage else None  # `fim` teaches both orders
    recipe = {
        "sources": [{"path": path, "history": history} for path in repositories],
        "stages": [
            {"ingest": {"languages": ["go", "python", "javascript"]}},
            *("filter", "redact", "dedup"),
            {"split": {"by": "date", "cutoff": cutoff}},
            stage,
            {"encode": {"tokenizer": BASE, "extend": "used", "layout": layout}},
            {"shard": {"row_length": ROW}},
        ],
    }
    if not ((output := Path("datasets", name)) / "latest").exists():
        codemill.run(recipe, output, workers=0, progress=False)
    return output


def tuned(dataset, folder, tokens):
    """Train with the guide's function, for as many steps as read about so many tokens."""
    if (done := Path(folder, "done.json")).exists():
        return json.loads(done.read_text())
    guide = {}
    exec(re.search(r"(?s)# tuning\.py\n.*?(?=```)", GUIDE.read_text())[0], guide)
    data = codemill.trainer_data(dataset, packed=False)
    lengths = [data["data_collator"]([row])["input_ids"].numel() for row in data["train_dataset"]]
    steps = round(tokens * len(lengths) / sum(lengths) / ROWS_IN_A_STEP)
    options = {"max_steps": steps, "gradient_accumulation_steps": ROWS_IN_A_STEP}
    options |= {"save_steps": 40, "save_total_limit": 1, "logging_steps": 10, "disable_tqdm": True}
    options |= {"learning_rate": LEARNING_RATE, "include_num_input_tokens_seen": "all"}
    began = time.process_time()
    state = guide["tune"](BASE, dataset, folder, **options).state
    facts = {"steps": steps, "tokens": state.num_input_tokens_seen, "epochs": state.epoch}
    facts["cpu_seconds_since_resuming"] = round(time.process_time() - began)
    done.write_text(json.dumps(facts))
    return facts


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="One for each number of tokens.")
    parser.add_argument("repositories", nargs="+", type=lambda path: str(Path(path).absolute()))
    parser.add_argument("--cutoff", required=True)
    parser.add_argument("--tokens", type=int, default=340_000)
    parser.add_argument("--samples", type=int, default=1_000)
    options = parser.parse_args()
    data = options.repositories, options.cutoff

    options.folder.mkdir(parents=True, exist_ok=True)
    with chdir(options.folder):
        blocks = [
            f"{name}: {tuned(built(name, stage, *data), name, options.tokens)}\n"
            for name, stage in TUNINGS.items()
        ]
        commits = built("commits", COMMITS, *data, history={"since": options.cutoff})
        # A difference is from the first model, and replies are reused. `stored` is the editor's.
        runs = ([*TUNINGS], None), ([BASE, "complete"], "stored"), ([BASE, *TUNINGS], None)
        for models, prompt in runs:
            found = codemill.evaluate(commits, models, samples=options.samples, prompt=prompt)
            blocks.append(found.markdown)
        Path("table.md").write_text(table := "\n".join(reversed(blocks)))
    print(table)


if __name__ == "__main__":
    main()
