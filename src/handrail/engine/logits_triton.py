"""The CUDA kernel. It reads only the mask, and writes only the banned logits."""

import torch
import triton
import triton.language as tl

_BLOCK = 2048


@triton.jit  # type: ignore[untyped-decorator]
def _mask_kernel(
    logits: tl.tensor,
    words: tl.tensor,
    width: int,
    word_count: int,
    logits_row_stride: int,
    logits_column_stride: int,
    words_row_stride: int,
    block: tl.constexpr,
) -> None:
    row = tl.program_id(0).to(tl.int64)
    # One dimension keeps a warp on neighbouring logits, so that its stores coalesce.
    columns = tl.program_id(1) * block + tl.arange(0, block)
    indices = columns >> 5
    # A word past the end of the mask reads as 0, which bans the columns past the vocabulary.
    word = tl.load(words + row * words_row_stride + indices, mask=indices < word_count, other=0)
    banned = ((word >> (columns & 31)) & 1 == 0) & (columns < width)
    tl.store(logits + row * logits_row_stride + columns * logits_column_stride, float("-inf"), mask=banned)


def mask_with_triton(logits: torch.Tensor, words: torch.Tensor) -> None:
    rows, width = logits.shape
    words = words.contiguous()
    grid = (rows, -(-width // _BLOCK))
    # Triton launches on the current device, which need not be the one that holds the logits.
    with torch.cuda.device(logits.get_device()):
        _mask_kernel[grid](logits, words, width, words.shape[1], *logits.stride(), words.stride(0), _BLOCK)
