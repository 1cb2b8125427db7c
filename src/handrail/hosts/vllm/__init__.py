"""vLLM, through a logits processor or, opt-in, through its structured outputs."""

from handrail.hosts.vllm.processor import LogitsProcessor

__all__ = ["LogitsProcessor"]
