"""Prints docs/stages.md from the stages' option models. `make docs` saves it."""

from codemill import Source
from codemill.recipe import registry
from codemill.recipe.description import describe, options_of

HEAD = """# Stage reference

Generated from the option models by `make docs`. `codemill stages NAME` prints the same.
An amount may be written `500k`, `64MB`, `2G` or `1e9`, and a single value may stand for a list.
[Recipes](recipes.md) says how the stages work together.
"""


def table(options):
    rows = (f"| `{it.name}` | {it.type} | `{it.default}` | {it.description} |" for it in options)
    return "\n".join(["| option | type | default | |", "| --- | --- | --- | --- |", *rows])


def page():
    parts = [HEAD, f"## A source\n\n{Source.__doc__}\n\n{table(options_of(Source))}\n"]
    for stage in (describe(registry.find(name), name) for name in registry.FLOW):
        columns = [
            f"{verb} {', '.join(f'`{it}`' for it in names)}."
            for verb, names in (("Reads", stage.reads), ("Writes", stage.writes))
            if names
        ]
        parts.append(
            f"## {stage.name}\n\n{stage.summary}\n\n{table(stage.options)}\n\n{' '.join(columns)}\n"
        )
    return "\n".join(parts)


if __name__ == "__main__":
    print(page(), end="")
