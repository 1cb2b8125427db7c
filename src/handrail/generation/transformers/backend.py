"""A causal language model from transformers, behind the model interface."""

import sys
from collections.abc import Sequence
from functools import partial

import torch
from jinja2 import TemplateError
from transformers import AutoModelForCausalLM, AutoTokenizer, PreTrainedModel, PreTrainedTokenizerBase

from handrail.engine.vocabulary import Vocabulary
from handrail.errors import ModelError, RequestError
from handrail.generation.backend import Logits, Message, Query, Tool
from handrail.generation.chat import ChatEncoder
from handrail.generation.transformers import tree_runner
from handrail.generation.transformers.packed_linear import pack_linear_layers
from handrail.generation.transformers.plain_runner import PlainRunner

_DRAFT_CAPACITY_CPU = 32
_DRAFT_CAPACITY_GPU = 256


class TransformersBackend:
    """Takes the model over: its attention and linear layers may be replaced."""

    def __init__(self, model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase) -> None:
        self.name = str(model.name_or_path)
        self.vocabulary = Vocabulary.from_tokenizer(tokenizer)
        config = model.config.get_text_config()
        self.context_length: int = getattr(config, "max_position_embeddings", None) or sys.maxsize
        self._tokenizer = tokenizer
        self._chat = ChatEncoder(self.vocabulary, self._encode)
        model.train(False)
        self._runner = tree_runner.attach(model) or PlainRunner(model)
        self.draft_capacity = 0
        if isinstance(self._runner, tree_runner.TreeRunner):
            pack_linear_layers(model)
            self.draft_capacity = _DRAFT_CAPACITY_CPU if model.device.type == "cpu" else _DRAFT_CAPACITY_GPU

    @classmethod
    def load(cls, name: str, device: str | None, dtype: str | None) -> "TransformersBackend":
        device = device or str(torch.accelerator.current_accelerator(check_available=True) or "cpu")
        # Most CPUs have no fast half-precision arithmetic.
        dtype = dtype or ("float32" if device == "cpu" else "auto")
        if dtype not in ("auto", "float32", "float16", "bfloat16"):
            raise ModelError(f"dtype must be auto, float32, float16 or bfloat16, not {dtype!r}")
        try:
            torch.empty(0, device=device)
            tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
            model = AutoModelForCausalLM.from_pretrained(name, dtype=dtype, trust_remote_code=False)
            torch.nn.Module.to(model, device)
        except Exception as error:  # the hub, tokenizers, safetensors and torch each raise their own kinds
            reason = str(error).strip().partition("\n")[0]
            raise ModelError(f"cannot load the model {name!r} on {device}: {reason}") from error
        return cls(model, tokenizer)

    def encode(self, text: str) -> list[int]:
        return self._encode(text, True)

    def encode_chat(self, messages: Sequence[Message], tools: Sequence[Tool] | None) -> list[int]:
        if self._tokenizer.chat_template:
            return self._chat.encode(messages, partial(self._render, tools=tools))
        if len(messages) > 1 or tools or not isinstance(messages[0].get("content"), str):
            raise RequestError(f"{self.name} has no chat template, so the prompt must be one string")
        return list(self._tokenizer.encode(messages[0]["content"], verbose=False))

    def forward(self, queries: Sequence[Query]) -> list[Logits]:
        with torch.inference_mode():
            return self._runner.forward(queries)

    def forget(self) -> None:
        self._runner.forget()

    def _encode(self, text: str, is_plain: bool) -> list[int]:
        token_ids: list[int] = self._tokenizer.encode(text, add_special_tokens=False, verbose=False)
        # The tokenizer's own split_special_tokens flips a switch that all threads share.
        if is_plain and not self.vocabulary.special_ids.isdisjoint(token_ids):
            return self.vocabulary.encode(text.encode())
        return token_ids

    def _render(self, messages: Sequence[Message], tools: Sequence[Tool] | None) -> str:
        try:
            text = self._tokenizer.apply_chat_template(
                [dict(message) for message in messages],
                tools=[dict(tool) for tool in tools] if tools else None,
                add_generation_prompt=True,
                tokenize=False,
            )
        except (TemplateError, TypeError, ValueError) as error:
            raise RequestError(f"the model's chat template refused the messages: {error}") from error
        return str(text)
