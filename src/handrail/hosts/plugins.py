"""Entry points that vLLM and SGLang call at start-up. They change nothing until the user picks Handrail."""

import os
from typing import Any


def register_with_vllm() -> None:
    if os.environ.get("HANDRAIL_VLLM") == "1":
        from handrail.hosts.vllm.backend import install

        install()


def register_with_sglang() -> None:
    from sglang.srt.arg_groups.choices import add_grammar_backend_choices
    from sglang.srt.constrained.base_grammar_backend import register_grammar_backend

    add_grammar_backend_choices(["handrail"])
    register_grammar_backend("handrail", _create_sglang_backend)


def _create_sglang_backend(*arguments: Any) -> Any:
    from handrail.hosts.sglang import create_backend

    return create_backend(*arguments)
