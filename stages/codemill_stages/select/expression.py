"""Conditions in SQL. sqlglot parses them and Arrow's kernels compute them.

Only what is listed here can be written, so an expression reaches nothing but its columns.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial, reduce
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from codemill import UsageError
from codemill.syntax import known_language
from codemill_stages._shared.sampling import are_of_source

_COMPARISONS = {
    "eq": pc.equal,
    "neq": pc.not_equal,
    "lt": pc.less,
    "lte": pc.less_equal,
    "gt": pc.greater,
    "gte": pc.greater_equal,
}
_LOGIC: dict[str, Callable[..., Any]] = {
    "and": lambda *tests: reduce(pc.and_kleene, tests),
    "or": lambda *tests: reduce(pc.or_kleene, tests),
    "not": pc.invert,
}
_MATCHES = ("like", "ilike", "regexplike")
_TESTS = {*_COMPARISONS, *_MATCHES, "between", "in", "in source", "is"}
_WORDS = {*_LOGIC, "between", "in", "is", "like", "ilike", "null", "true", "false"}
_FUNCTIONS = "abs, coalesce, length, ln, lower and regexp_like"
_DEEPEST = 100  # levels; pickle and pydantic recurse through an expression
_SPELLED = 200  # characters; the ledger repeats a clause for every document that fails it
_TOO_DEEP = "the condition is nested too deeply. Take out brackets, or use several select stages"


def _real(values: Any) -> Any:
    is_whole = pa.types.is_integer(values.type)
    return values.cast(pa.float64(), safe=False) if is_whole else values


def _length(values: Any) -> Any:
    is_list = pa.types.is_list(values.type) or pa.types.is_large_list(values.type)
    return pc.list_value_length(values) if is_list else pc.utf8_length(values)


def _in_source(sources: Any, *names: Any) -> Any:
    return reduce(pc.or_kleene, (are_of_source(sources, name.as_py()) for name in names))


#: By sqlglot's name for the node, but for `in source`.
_OPERATIONS: dict[str, Callable[..., Any]] = {
    **_COMPARISONS,
    **_LOGIC,
    "between": lambda value, low, high: pc.and_kleene(
        pc.less_equal(low, value), pc.less_equal(value, high)
    ),
    "in": lambda value, *choices: reduce(pc.or_kleene, map(partial(pc.equal, value), choices)),
    "in source": _in_source,
    "is": lambda value: pc.is_null(value),
    "like": lambda text, pattern: pc.match_like(text, pattern.as_py()),
    "ilike": lambda text, pattern: pc.match_like(text, pattern.as_py(), ignore_case=True),
    "regexplike": lambda text, pattern: pc.match_substring_regex(text, pattern.as_py()),
    "add": pc.add_checked,
    "sub": pc.subtract_checked,
    "mul": pc.multiply_checked,
    "div": lambda a, b: pc.divide(_real(a), pc.if_else(pc.equal(b, 0), None, _real(b))),
    "neg": lambda value: pc.negate(_real(value)),
    "abs": pc.abs_checked,
    "coalesce": pc.coalesce,
    "length": _length,
    "ln": pc.ln,
    "lower": pc.utf8_lower,
}


@dataclass(frozen=True)
class Expression:
    """A parsed one. It is plain data, so a worker needs no parser."""

    text: str
    #: `column`, `constant` or one of the operations.
    kind: str
    operands: tuple[Expression, ...] = ()
    #: A column's name, or a constant.
    value: Any = None

    def walk(self) -> Iterator[Expression]:
        yield self
        for operand in self.operands:
            yield from operand.walk()

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(node.value for node in self.walk() if node.kind == "column"))

    @property
    def clauses(self) -> list[Expression]:
        """What `and` joins."""
        if self.kind != "and":
            return [self]
        return [clause for operand in self.operands for clause in operand.clauses]

    @property
    def subjects(self) -> list[Expression]:
        """What it tests: `stars` and `a / b` in `stars > 5 or a / b < 1`."""
        if self.kind in _TESTS or self.kind in _LOGIC:
            return list(dict.fromkeys(s for operand in self.operands for s in operand.subjects))
        return [self] if self.columns else []

    def limits(self, subject: Expression) -> list[float]:
        """The numbers that it compares `subject` with."""
        tests = (node for node in self.walk() if node.kind in _TESTS and subject in node.operands)
        values = (operand.value for test in tests for operand in test.operands)
        return sorted({value for value in values if type(value) in (int, float)})

    def evaluate(self, table: pa.Table) -> pa.Array:
        values = self._computed(table)
        return pa.repeat(values, len(table)) if isinstance(values, pa.Scalar) else values

    def _computed(self, table: pa.Table) -> Any:
        if self.kind == "constant":
            return pa.scalar(self.value)
        if self.kind == "column":
            return _plain(table[self.value].combine_chunks())
        values = [operand._computed(table) for operand in self.operands]
        # A column that holds only nulls in this partition has no type.
        types = [value.type for value in values if value.type != pa.null()]
        if self.kind in _LOGIC or self.kind == "is":
            types = [pa.bool_()]
        elif not types or (values[0].type == pa.null() and self.kind != "coalesce"):
            return pa.nulls(len(table))
        values = [value.cast(types[0]) if value.type == pa.null() else value for value in values]
        column = next((value for value in values if not isinstance(value, pa.Scalar)), pa.NA)
        try:
            fitted = (_fitted(value, column.type) for value in values)
            return _plain(_OPERATIONS[self.kind](*fitted))
        except (pa.ArrowException, TypeError) as error:
            raise UsageError(
                f"select cannot work out `{self.text}`: {self._why(values, error)}"
            ) from None

    def _why(self, values: list[Any], error: Exception) -> str:
        if not isinstance(error, pa.ArrowNotImplementedError | TypeError):
            return f"{error}."
        types = (
            f"{operand.text} is {v.type}" for operand, v in zip(self.operands, values, strict=True)
        )
        return f"{', and '.join(types)}. Write numbers bare, and text in 'single quotes'."


def _plain(values: Any) -> Any:
    """With NaN as null, and in a type that the kernels take."""
    if pa.types.is_dictionary(values.type):
        values = values.dictionary_decode()
    if pa.types.is_float16(values.type):
        values = values.cast(pa.float32())
    if pa.types.is_decimal(values.type):
        values = values.cast(pa.string()).cast(pa.float64())
    if pa.types.is_floating(values.type):
        return pc.if_else(pc.is_nan(values), pa.scalar(None, values.type), values)
    return values


def _fitted(value: Any, kind: pa.DataType) -> Any:
    """A constant in its column's type: 0.7 is not 0.7 in float32, and a date is written as text."""
    if not isinstance(value, pa.Scalar):
        return value
    if pa.types.is_floating(kind) and value.type in (pa.float64(), pa.int64()):
        return value.cast(kind, safe=False)
    if pa.types.is_temporal(kind) and pa.types.is_string(value.type):
        return value.cast(pa.timestamp("s")).cast(kind)
    return value


@cache
def parse(text: str) -> Expression:
    """Raises `ValueError` with the fix."""
    import sqlglot  # only where it is used: every run would pay for it

    try:
        parser = sqlglot.Dialect().parser()
        trees = parser.parse_into(sqlglot.exp.Condition, sqlglot.tokenize(text), text)
    except sqlglot.errors.SqlglotError as error:
        if isinstance(error.__cause__, RecursionError):
            raise ValueError(_TOO_DEEP) from None
        trees = []
    if len(trees) != 1 or trees[0] is None:
        raise ValueError(
            f"cannot read `{text.strip()}`. Write SQL, such as: stars >= 5 and language = 'go'"
        )
    return _converted(trees[0])


def _converted(node: Any, depth: int = 0) -> Expression:
    if depth > _DEEPEST:
        raise ValueError(_TOO_DEEP)
    node, convert = node.unnest(), partial(_converted, depth=depth + 1)
    kind, text, parts = node.key, _spelled(node), dict(node.args)
    if kind in ("and", "or"):  # a chain of any length is one level
        return Expression(text, kind, tuple(map(convert, node.flatten())))
    if kind == "column" and not node.table:
        return Expression(text, kind, value=node.name)
    if kind == "boolean" or node.is_string or node.is_number:
        value = node.to_py()
        is_exact = isinstance(value, str) or (isinstance(value, int) and abs(value) < 2**63)
        return Expression(text, "constant", value=value if is_exact else float(value))
    if kind == "null":
        raise ValueError("nothing equals null. Write `is null` or `is not null`")
    if kind == "is" and parts.pop("expression").key != "null":
        raise ValueError(f"`is` goes with null. In `{text}`, write = instead")
    names = ("this", "expression", "low", "high")
    nodes = [*filter(None, (parts.pop(name, None) for name in names))]
    nodes += parts.pop("expressions", ())
    negated = parts.pop("negate", False)
    if kind not in _OPERATIONS or any(parts.values()) or (kind == "in" and len(nodes) < 2):
        raise ValueError(f"`{text}` is not supported. The functions are {_FUNCTIONS}")
    if kind in _COMPARISONS and any(child.key in _COMPARISONS for child in nodes):
        raise ValueError(f"`{text}` is a chain. Join two comparisons with `and`, or use `between`")
    if kind in _MATCHES and not nodes[1].is_string:
        raise ValueError(f"the pattern in `{text}` must be text in 'single quotes'")
    operands = tuple(map(convert, nodes))
    if kind in ("eq", "neq", "in") and any(operand.text == "language" for operand in operands):
        operands = tuple(map(_as_language, operands))
    if kind in ("eq", "neq", "in"):
        subject, *values = operands if kind == "in" or operands[0].columns else operands[::-1]
        if subject.text == "source" and all(value.kind == "constant" for value in values):
            kind, operands, negated = "in source", (subject, *values), negated or kind == "neq"
    result = Expression(text, kind, operands)
    return Expression(text, "not", (result,)) if negated else result


def _spelled(node: Any) -> str:
    """With SQL's own words in lower case, and shortened if it is long."""
    import sqlglot

    text = node.sql(comments=False, normalize_functions="lower")
    for token in sqlglot.tokenize(text):
        if token.start < _SPELLED and token.token_type.name.lower() in _WORDS:
            text = text[: token.start] + token.text.lower() + text[token.end + 1 :]
    return str(text if len(text) <= _SPELLED else f"{text[:_SPELLED]}...")


def _as_language(operand: Expression) -> Expression:
    if operand.text.startswith('"'):
        raise ValueError(f"{operand.text} names a column. Write text in 'single quotes'")
    if operand.kind != "constant" or not isinstance(operand.value, str):
        return operand
    return Expression(operand.text, "constant", value=known_language(operand.value))
