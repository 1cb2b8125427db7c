import re
from pathlib import Path

import pytest

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture(scope="session")
def tokenizer():
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(SMOLLM2, padding_side="left")


@pytest.fixture(scope="session")
def network():
    """The model as transformers loads it, untouched by Handrail's own back end."""
    from transformers import AutoModelForCausalLM

    return AutoModelForCausalLM.from_pretrained(SMOLLM2, dtype="float32")


@pytest.fixture(scope="session")
def gguf_path(tmp_path_factory):
    pytest.importorskip("gguf")
    from tests.gguf_model import convert

    path = tmp_path_factory.mktemp("gguf") / "smollm2.gguf"
    convert(path)
    yield path
    path.unlink()


@pytest.fixture
def run_examples():
    """Runs the Python examples of a host's page, which the default tests cannot, and returns their names."""

    def run(page):
        text = (Path(__file__).parents[2] / "docs/hosts" / page).read_text(encoding="utf-8")
        names = {}
        exec("".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL)), names)
        return names

    return run
