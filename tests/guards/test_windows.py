from itertools import pairwise

from hypothesis import given, settings
from hypothesis import strategies as st

from handrail.guards.windows import WINDOW_CHARACTERS, windows

TEXTS = st.lists(st.sampled_from(["Yes. ", "word " * 30, "x" * 300, "\n", "好。", "Go on! " * 40])).map(
    "".join
)


@settings(deadline=None, derandomize=True)
@given(TEXTS.filter(bool))
def test_windows_overlap_and_cover_the_text_in_linear_size(text):
    spans = list(windows(text))
    assert (spans[0][0], spans[-1][1]) == (0, len(text))
    assert all(start < earlier_end for (_, earlier_end), (start, _) in pairwise(spans))
    assert all(end - start <= WINDOW_CHARACTERS for start, end in spans)
    assert sum(end - start for start, end in spans) <= 4 * len(text)
