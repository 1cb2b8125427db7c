"""Linear layers with their weights laid out once for oneDNN.

torch's default CPU kernel repacks the weights on every call that has more than one row, which makes a
pass of a few tokens cost about twice a pass of one. Drafts and small batches are exactly such passes.
"""

import ctypes
import platform
from contextlib import suppress

import torch
from torch import Tensor, nn

_TYPICAL_ROWS = 8


class PackedLinear(nn.Module):
    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.weight = torch.ops.mkldnn._reorder_linear_weight(linear.weight.detach(), _TYPICAL_ROWS)
        self.bias = linear.bias

    def forward(self, inputs: Tensor) -> Tensor:
        rows = inputs.shape[-2]
        if padding := -rows % _row_step(rows):
            return self.forward(nn.functional.pad(inputs, (0, 0, 0, padding)))[..., :rows, :]
        outputs: Tensor = torch.ops.mkldnn._linear_pointwise(inputs, self.weight, self.bias, "none", [], "")
        return outputs


def _row_step(rows: int) -> int:
    """oneDNN keeps half a megabyte for each shape it meets, so it meets only four in each doubling."""
    return 1 << max(0, rows.bit_length() - 3)


def pack_linear_layers(model: nn.Module) -> None:
    """Replaces the float32 CPU layers, on processors where oneDNN is known to run them."""
    has_onednn = torch.backends.mkldnn.is_available()  # type: ignore[no-untyped-call]
    if not has_onednn or platform.machine().lower() not in ("x86_64", "amd64"):
        return
    # By name, so that each old weight is freed as it is replaced.
    for name in [name for name, layer in model.named_modules() if _can_pack(name, layer)]:
        linear = model.get_submodule(name)
        assert isinstance(linear, nn.Linear)
        model.set_submodule(name, PackedLinear(linear))
    with suppress(AttributeError, TypeError):  # only glibc has this, and it would keep the old weights' pages
        ctypes.CDLL(None).malloc_trim(0)


def _can_pack(name: str, layer: nn.Module) -> bool:
    # Routers of experts are left alone: models read their weights directly.
    is_projection = name.endswith(("_proj", "lm_head"))
    return (
        is_projection
        and type(layer) is nn.Linear
        and layer.weight.is_cpu
        and layer.weight.dtype == torch.float32
    )
