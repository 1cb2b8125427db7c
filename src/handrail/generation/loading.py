"""Picks the back end for a model's name."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from handrail.errors import ModelError

if TYPE_CHECKING:
    from handrail.generation.model import Model

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"


def load(
    name: str | os.PathLike[str] = DEFAULT_MODEL, *, device: str | None = None, dtype: str | None = None
) -> Model:
    """Loads a model by hub name or folder: on a GPU if there is one, and otherwise in float32."""
    from handrail.generation.model import Model  # here, so that `import handrail` stays quick

    try:
        from handrail.generation.transformers.backend import TransformersBackend
    except ModuleNotFoundError as error:
        raise ModelError(
            f"{error.name} is missing: install Handrail with its `transformers` extra"
        ) from error
    return Model(TransformersBackend.load(os.fspath(name), device, dtype))
