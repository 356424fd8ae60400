"""Puts together a prompt or a conversation that a row has in several columns."""

from collections.abc import Mapping, Sequence
from typing import Any

from codemill.tokenizer import SYSTEM_ROLES, is_turn, role_of
from codemill_stages.ingest.columns.names import structured

_PRINTED_TURNS = ("[{'role': ", "[{'content': ", "[{'from': ")


def with_inputs(instructions: Sequence[Any], inputs: Sequence[Any]) -> list[Any]:
    """Each of Alpaca's instructions, then a blank line and what it is about."""
    return [_joined(*parts) for parts in zip(instructions, inputs, strict=True)]


def _joined(*parts: Any) -> Any:
    """A part that is no text is given alone, for the row to be refused."""
    given = [part for part in parts if part is not None and part == part and part != ""]
    if odd := [part for part in given if not isinstance(part, str)]:
        return odd[0] if len(given) == 1 else odd
    return "\n\n".join(given) if given else parts[0]


def turns(prompt: Any, completion: Any) -> list[Any] | None:
    """TRL's rows, of which only the completion is learned. None if neither is a list of turns."""
    before = _turns(prompt)
    after = _turns(completion) if before or isinstance(completion, list) else None  # or it is JSON
    if before is None and isinstance(prompt, str) and prompt.startswith(_PRINTED_TURNS):
        return [prompt]  # too long or cut short, so the row is refused
    if before is None and after is None:
        return None
    if before is None:
        before = [] if prompt is None else [{"role": "user", "content": prompt}]
    if after is None:
        after = [] if completion == [] else [{"role": "assistant", "content": completion}]
    return [*({**turn, "weight": 0} if _is_answer(turn) else turn for turn in before), *after]


def _turns(value: Any) -> list[Any] | None:
    may_be = isinstance(value, list) or (isinstance(value, str) and value.startswith("[{"))
    found = structured(value) if may_be else None
    is_chat = isinstance(found, list) and found and all(map(is_turn, found))
    return found if is_chat else None


def _is_answer(turn: Mapping[str, Any]) -> bool:
    return role_of(turn) not in ("user", *SYSTEM_ROLES)
