"""A chat request in the library's terms. Whatever a local model cannot honour is refused here."""

from typing import Any

from handrail.generation.options import Options
from handrail.server.chat import ChatRequest, ResponseFormat, StructuredOutputs
from handrail.server.failures import ApiError, unsupported
from handrail.server.replies import Json
from handrail.server.rules import Rules

DEFAULT_MAX_TOKENS = 1024
_WORK_PER_TOKEN = 16  # the most prefixes a search may be told to score, for each token of the server's limit

# Many clients always send these. At this value each asks for nothing.
_NEUTRAL = {
    "frequency_penalty": 0,
    "presence_penalty": 0,
    "repetition_penalty": 1,
    "modalities": ["text"],
    "service_tier": "auto",
    "store": False,
}
# These label a request for its sender's records, and have no bearing on the reply.
_LABELS = ("metadata", "prompt_cache_key", "safety_identifier", "user")
_DEFAULT_SAMPLING: dict[str, tuple[Any, ...]] = {
    "top_p": (1,),
    "top_k": (0, -1),
    "min_p": (0,),
    "stop": ([],),
}


def refuse_other_fields(request: ChatRequest) -> None:
    for name, value in (request.model_extra or {}).items():
        if name not in _LABELS and value != _NEUTRAL.get(name):
            raise unsupported(name)


def to_options(request: ChatRequest, token_limit: int) -> Options:
    own = request.handrail
    outputs = max(request.n, own.particles or 0)
    max_tokens = request.token_budget(token_limit) or min(DEFAULT_MAX_TOKENS, max(1, token_limit // outputs))
    if outputs * max_tokens > token_limit:
        raise unsupported(
            "handrail.particles", f"times max_tokens may be at most {token_limit} on this server"
        )
    if (own.work_limit or 0) > _WORK_PER_TOKEN * token_limit:
        raise unsupported(
            "handrail.work_limit", f"may be at most {_WORK_PER_TOKEN * token_limit} on this server"
        )
    sampling = {
        name: value
        for name, neutral in _DEFAULT_SAMPLING.items()
        if (value := getattr(request, name)) not in neutral
    }
    return Options(
        n=request.n,
        max_tokens=max_tokens,
        temperature=float(own.method != "best") if request.temperature is None else request.temperature,
        seed=request.seed,
        logit_bias=request.logit_bias,
        candidates=max(request.top_logprobs, Options.candidates),
        **sampling,
        **own.model_dump(include={"method", "min_mass", "particles", "work_limit"}),
    )


def to_rules(request: ChatRequest, tool_format: str) -> Rules:
    forms = [*_response_forms(request.response_format), *_structured_forms(request.structured_outputs)]
    if request.grammar is not None:
        forms.append({"kind": "grammar", "source": request.grammar})
    if len(forms) > 1:
        raise ApiError(400, "give only one form, in response_format, structured_outputs or grammar")
    tools = None
    if request.tools:
        tools = {
            "tools": to_tools(request),
            "format": tool_format,
            "tool_choice": request.tool_choice,
            "parallel": request.parallel_tool_calls,
        }
    elif request.tool_choice not in ("auto", "none"):
        raise unsupported("tool_choice", "needs tools")
    return Rules(next(iter(forms), None), tools, request.bad_words or None, request.handrail.ban_match)


def to_tools(request: ChatRequest) -> list[Json]:
    return [tool.model_dump(exclude_none=True, exclude={"function": {"strict"}}) for tool in request.tools]


def _response_forms(given: ResponseFormat | None) -> list[Json]:
    if given is None:
        return []
    if given.type not in ("text", "json_object", "json_schema"):
        raise unsupported("response_format.type", "must be text, json_object or json_schema")
    for name in given.model_extra or {}:
        raise unsupported(f"response_format.{name}")
    if (given.type == "json_schema") != (given.json_schema is not None):
        raise unsupported("response_format.json_schema", "must be given exactly when the type is json_schema")
    if given.json_schema:
        return [{"kind": "json", "source": given.json_schema.definition}]
    return [{"kind": "json_object", "source": None}] if given.type == "json_object" else []


def _structured_forms(given: StructuredOutputs | None) -> list[Json]:
    if given is None:
        return []
    sources = given.model_dump(by_alias=True, exclude_defaults=True)
    is_compact = sources.pop("disable_any_whitespace", False)
    is_closed = sources.pop("disable_additional_properties", False)
    if not sources:
        raise unsupported("structured_outputs", "must hold a constraint, such as json or regex")
    if (is_compact or is_closed) and not sources.keys() & {"json", "json_object"}:
        raise unsupported("structured_outputs", "takes its disable_ options only with json or json_object")
    return [
        {"kind": kind, "source": source, "compact": is_compact, "undeclared_keys": not is_closed}
        for kind, source in sources.items()
    ]
