"""Picks the back end for a model's name."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from handrail.errors import ModelError

if TYPE_CHECKING:
    from handrail.generation.model import Model

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"


def load(
    name: str | os.PathLike[str] = DEFAULT_MODEL, *, device: str | None = None, dtype: str | None = None
) -> Model:
    """Loads a model by hub name, folder or GGUF file, on a GPU if there is one."""
    from handrail.generation.model import Model  # here, so that `import handrail` stays quick

    name = os.fspath(name)
    if name.startswith(("/", ".", "~")) and not os.path.exists(name := os.path.expanduser(name)):
        raise ModelError(f"cannot load the model {name!r}: there is no such file or folder")
    if name.lower().endswith(".gguf"):
        with _needs_extra("llama-cpp"):
            from handrail.generation.llama_cpp import LlamaCppBackend
        return Model(LlamaCppBackend(name, device, dtype))
    with _needs_extra("transformers"):
        from handrail.generation.transformers.backend import TransformersBackend
    return Model(TransformersBackend.load(name, device, dtype))


@contextmanager
def _needs_extra(extra: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise ModelError(f"{error.name} is missing: install Handrail with its `{extra}` extra") from error
