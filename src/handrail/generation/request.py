"""A prompt and a constraint, made ready for a decoding method."""

from collections.abc import Mapping, Sequence

from handrail.constraints import text
from handrail.constraints.base import Constraint
from handrail.errors import BudgetError, RequestError
from handrail.generation.backend import Backend, Message, Tokens, Tool
from handrail.generation.options import Options, check_unicode

Prompt = str | Sequence[Message]


def to_messages(prompt: Prompt) -> Sequence[Message]:
    if isinstance(prompt, str):
        return [{"role": "user", "content": prompt}]
    if isinstance(prompt, list | tuple) and prompt and all(map(_is_message, prompt)):
        return prompt
    raise RequestError("a prompt is a string, or a list of messages that each have a role and content")


def _is_message(message: object) -> bool:
    return isinstance(message, Mapping) and "role" in message and bool({"content", "tool_calls"} & {*message})


def encode_prompt(
    backend: Backend, messages: Sequence[Message], tools: Sequence[Tool] | None = None
) -> Tokens:
    check_unicode("the prompt", [messages, tools])
    tokens = tuple(backend.encode_chat(messages, tools))
    if not tokens:
        raise RequestError("the prompt is empty")
    if len(tokens) >= backend.context_length:
        raise RequestError(
            f"the prompt has {len(tokens)} tokens, which leaves no room for output "
            f"in the model's context window of {backend.context_length}"
        )
    return tokens


class Request:
    """Building one raises every error that can be known before the model runs."""

    def __init__(
        self, backend: Backend, messages: Sequence[Message], constraint: Constraint | None, options: Options
    ) -> None:
        if not isinstance(constraint, Constraint | None):
            raise RequestError(
                f"expected a constraint, such as json_schema(...), not a {type(constraint).__name__}"
            )
        if (token_id := max(options.logit_bias or [0])) >= backend.vocabulary.size:
            raise RequestError(f"logit_bias names token {token_id}, which is not in the vocabulary")
        self.backend = backend
        self.options = options
        self.constraint = text() if constraint is None else constraint
        self.prompt = encode_prompt(backend, messages, options.tools)
        self.max_tokens = min(options.max_tokens, backend.context_length - len(self.prompt))
        # Free text has nothing to close, so it is cut at the limit and spends no token on ending.
        is_cut = constraint is None and options.method == "masked"
        try:
            self.matcher = self.constraint.matcher(
                backend.vocabulary, max_tokens=None if is_cut else self.max_tokens
            )
        except BudgetError as error:
            if self.max_tokens == options.max_tokens:
                raise
            message = f"the context window leaves {self.max_tokens} tokens after the prompt: {error}"
            raise BudgetError(message, error.needed) from error
