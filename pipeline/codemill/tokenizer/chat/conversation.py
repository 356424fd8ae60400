"""A conversation, in the one form that the stages and chat templates get."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, Self

from codemill.errors import UsageError

Message = dict[str, Any]

SYSTEM_ROLES, RESULT_ROLES = ("system", "developer"), ("tool", "function", "ipython")
_ROLES = (*SYSTEM_ROLES, "user", "assistant", *RESULT_ROLES)
#: What ShareGPT and its relatives call them.
_OTHER_ROLES = {
    "human": "user",
    **dict.fromkeys(("gpt", "chatgpt", "bot", "model", "function_call"), "assistant"),
    **dict.fromkeys(("observation", "function_response"), "tool"),
}
_OTHER_KEYS = {"from": "role", "value": "content"}
_TEXT_PARTS = (None, "text", "input_text", "output_text")
#: How OpenAI, ms-swift and axolotl say whether a turn is learned.
_LOSS_KEYS = ("weight", "loss", "loss_scale", "train", "training")
#: torchtune's says the opposite of those.
_MASKED = "masked"
LOSS_MARKS = (*_LOSS_KEYS, _MASKED)


class ConversationError(UsageError):
    """Says what is wrong with one conversation."""


class Conversation(NamedTuple):
    """Messages and tools, as transformers' `apply_chat_template` takes them."""

    messages: list[Message]
    tools: list[dict[str, Any]] | None = None

    @classmethod
    def read(cls, messages: Any, tools: Any = None, system: Any = None) -> Self:
        """From OpenAI's form or ShareGPT's, as values or as JSON. Errors never quote the text."""
        messages, tools = parsed(messages), parsed(tools)
        if isinstance(messages, Mapping):
            tools, system = tools or parsed(messages.get("tools")), system or messages.get("system")
            messages = parsed(messages.get("messages") or messages.get("conversations"))
        turns = [*map(_message, _objects(messages, "messages"))]
        if system and not (turns and turns[0]["role"] == "system"):
            turns.insert(0, _message({"role": "system", "content": system}))
        elif system and system != turns[0].get("content"):
            turns[0]["system"] = system  # no template writes it, so it is counted as left out
        conversation = cls(turns, _objects(tools, "tools") if tools else None)
        try:
            conversation.stored().encode()
        except (TypeError, UnicodeError, RecursionError):
            raise ConversationError("it holds a value that is neither text nor JSON") from None
        return conversation

    @classmethod
    def of_sample(cls, prompt: str, completion: str) -> Self:
        turns = {"user": prompt, "assistant": completion}
        return cls([{"role": role, "content": text} for role, text in turns.items()])

    @classmethod
    def from_stored(cls, text: str) -> Self:
        return cls(**json.loads(text))

    def stored(self) -> str:
        """As the column `conversation` holds it."""
        return json.dumps(self._asdict(), ensure_ascii=False)

    @property
    def answers(self) -> list[int]:
        """The places of the turns to learn: the assistant's, unless they are marked not to be."""
        turns = enumerate(self.messages)
        return [n for n, turn in turns if turn["role"] == "assistant" and _is_learned(turn)]

    def transcript(self) -> str:
        """Every value in it, each from a new line: the document's `text`."""
        return "".join(f"{value}\n" for value in _values([self.messages, self.tools]))


def parsed(value: Any) -> Any:
    """What a string holds if that is a JSON object or list, and otherwise the value itself."""
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            return json.loads(value)
    return value


def function_of(call: Mapping[str, Any]) -> Any:
    """The `name` and `arguments` of a tool call."""
    return call.get("function", call)


def as_tools(functions: Any) -> Any:
    """A list of bare functions in the form of tools or of their calls. Anything else stays."""
    if not isinstance(functions, list):
        return functions
    return [{"type": "function", "function": function} for function in functions]


def is_turn(value: Any) -> bool:
    return isinstance(value, Mapping) and "role" in map(_OTHER_KEYS.get, value, value)


def role_of(turn: Mapping[str, Any]) -> str:
    """By OpenAI's name for it, if it has one."""
    said = str(_renamed(turn).get("role", "")).lower()
    return _OTHER_ROLES.get(said, said)


def _renamed(turn: Mapping[str, Any]) -> Message:
    return {_OTHER_KEYS.get(key, key): value for key, value in turn.items() if value is not None}


def _is_learned(turn: Mapping[str, Any]) -> bool:
    marks = (str(turn.get(key)).lower() for key in _LOSS_KEYS)
    return {"0", "0.0", "false"}.isdisjoint(marks) and turn.get(_MASKED) is not True


def _objects(value: Any, what: str) -> list[dict[str, Any]]:
    if isinstance(value, Sequence) and not isinstance(value, str):
        items = [*map(parsed, value)]
        if all(isinstance(item, Mapping) for item in items):
            return [*map(dict, items)]
    raise ConversationError(f"its {what} are not a list of objects, nor the JSON for one")


def _message(given: Mapping[str, Any]) -> Message:
    if (role := role_of(given)) not in _ROLES:
        raise ConversationError("a turn needs a role such as system, user, assistant or tool")
    message = _renamed(given)
    if str(message.pop("role")).lower() == "function_call":
        called = parsed(message.pop("content", None))
        message["tool_calls"] = as_tools(called if isinstance(called, list) else [called])
    calls = parsed(message.pop("tool_calls", None))
    if not calls and "function_call" in message:  # OpenAI's older form
        calls = as_tools([message.pop("function_call")])
    if calls:
        message["tool_calls"] = [*map(_call, _objects(calls, "tool calls"))]
    if "content" in message:
        message["content"] = _text(message["content"], role)
    elif not calls:
        raise ConversationError(f"a turn of the {role} has no content")
    return {"role": role, **message}


def _call(call: Mapping[str, Any]) -> dict[str, Any]:
    call = {key: value for key, value in call.items() if value is not None}
    function = function_of(call)
    if not (isinstance(function, Mapping) and isinstance(function.get("name"), str)):
        raise ConversationError("a tool call needs a function with a name")
    return call


def _text(content: Any, role: str) -> Any:
    """A tool may answer with any value."""
    if isinstance(content, list):
        parts = [part if isinstance(part, Mapping) else {"text": part} for part in content]
        kinds = ("text",) if role == "tool" else _TEXT_PARTS
        typed = (parts or role != "tool") and all(part.get("type") in kinds for part in parts)
        if typed and all(isinstance(part.get("text"), str) for part in parts):
            if role == "assistant" and not all(map(_is_learned, parts)):
                raise ConversationError("a part of an answer is marked as not learned. Mark turns")
            return "".join(part["text"] for part in parts)
    if isinstance(content, str) or role == "tool":
        return content
    raise ConversationError(f"a turn of the {role} has content that is not text")


def _values(value: Any) -> Iterator[Any]:
    if isinstance(value, dict):
        value = [parsed(inner) if key == "arguments" else inner for key, inner in value.items()]
    if isinstance(value, list):
        for inner in value:
            yield from _values(inner)
    elif value is not None:
        yield value
