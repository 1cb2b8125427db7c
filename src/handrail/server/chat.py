"""The body of a chat completion request."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, StrictBool, ValidationError, model_validator

from handrail.generation.options import Method
from handrail.server.failures import ApiError

MAX_CHOICES = 128
MAX_STOP_STRINGS = 16


class _Closed(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _drop_nulls(cls, given: Any) -> Any:
        """Clients write null for a field that they leave unset."""
        return (
            {key: value for key, value in given.items() if value is not None}
            if isinstance(given, dict)
            else given
        )


class _Open(_Closed):
    """Keeps other fields in `model_extra`. An upstream is sent them, and a local model refuses them."""

    model_config = ConfigDict(extra="allow")


class Message(_Open):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | list[dict[str, Any]] | None = None

    @model_validator(mode="after")
    def _require_content(self) -> "Message":
        if self.content is None and self.role != "assistant":
            raise ValueError("the message has no content")
        return self


class NamedSchema(_Closed):
    name: str | None = None
    description: str | None = None
    definition: dict[str, Any] | StrictBool = Field(alias="schema")
    strict: bool = True  # a schema is always enforced, which serves either value


class ResponseFormat(_Open):
    type: str
    json_schema: NamedSchema | None = None


class StructuredOutputs(_Closed):
    """vLLM's field."""

    definition: str | dict[str, Any] | StrictBool | None = Field(None, alias="json")
    json_object: bool = False
    regex: str | None = None
    choice: list[str] | None = None
    grammar: str | None = None
    structural_tag: str | None = None
    disable_any_whitespace: bool = False
    disable_additional_properties: bool = False


class Function(_Closed):
    name: str
    description: str | None = None
    parameters: dict[str, Any] | None = None
    strict: bool | None = None


class Tool(_Closed):
    type: Literal["function"]
    function: Function


class StreamOptions(_Closed):
    include_usage: bool = False
    include_obfuscation: Literal[False] = False


class HandrailOptions(_Closed):
    method: Method = "masked"
    min_mass: float | None = None
    particles: int | None = Field(default=None, le=MAX_CHOICES)
    work_limit: int | None = None
    ban_match: Literal["word", "prefix", "substring"] = "word"
    trace: bool = False


class ChatRequest(_Open):
    model: str | None = None
    messages: list[Message] = Field(min_length=1)
    stream: bool = False
    stream_options: StreamOptions = StreamOptions()
    n: int = Field(1, ge=1, le=MAX_CHOICES)
    max_tokens: int | None = Field(None, ge=1)
    max_completion_tokens: int | None = Field(None, ge=1)

    temperature: float | None = None
    top_p: float | None = None
    top_k: int | None = None
    min_p: float | None = None
    seed: int | None = Field(None, ge=-(2**63), lt=2**64)
    stop: str | Annotated[list[str], Field(max_length=MAX_STOP_STRINGS)] | None = None
    logit_bias: dict[int, Annotated[float, Field(ge=-100, le=100)]] | None = None
    logprobs: bool = False
    top_logprobs: int = Field(0, ge=0, le=20)

    response_format: ResponseFormat | None = None
    structured_outputs: StructuredOutputs | None = None
    grammar: str | None = None
    bad_words: list[str] = []
    tools: list[Tool] = []
    tool_choice: Literal["none", "auto", "required"] | dict[str, Any] = "auto"
    parallel_tool_calls: bool = True

    handrail: HandrailOptions = HandrailOptions()

    @model_validator(mode="after")
    def _require_agreement(self) -> "ChatRequest":
        if self.max_tokens and self.max_completion_tokens not in (None, self.max_tokens):
            raise ValueError("max_tokens and max_completion_tokens differ; give one of them")
        if self.top_logprobs and not self.logprobs:
            raise ValueError("top_logprobs needs logprobs to be true")
        return self

    def token_budget(self, limit: int) -> int | None:
        """The tokens asked for each choice, if any were. Together they must be within `limit`."""
        asked = self.max_completion_tokens or self.max_tokens
        if self.n * (asked or 1) > limit:
            message = f"n times max_tokens may be at most {limit} on this server"
            raise ApiError(400, message, code="token_limit_exceeded", param="max_tokens")
        return asked


def read_request(body: bytes) -> ChatRequest:
    try:
        return ChatRequest.model_validate_json(body)
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        param = ".".join(map(str, first["loc"])) or None
        problem = "not supported by this server" if first["type"] == "extra_forbidden" else first["msg"]
        problem = problem.removeprefix("Value error, ")
        raise ApiError(400, f"{param}: {problem}" if param else problem, param=param) from None
