import html
import json
import re

import handrail as hr
from handrail.generation.model import Model
from handrail.generation.table import TableBackend
from tests.generation.tables import random_table, scripted_model


def test_at_one_seed_the_outputs_part_only_where_the_free_one_is_banned():
    model = Model(TableBackend(*random_table(0, longest=8)))
    partings = set()
    for seed in range(20):
        explanation = model.explain("", hr.regex("[ab]*"), temperature=1, seed=seed)
        banned = [index for index, step in enumerate(explanation.unconstrained.steps) if "c" in step.text]
        assert explanation.parts_at == min(banned, default=None)
        partings.add(explanation.parts_at)
    assert len(partings) > 2


def test_the_report_holds_the_trace_and_no_markup_from_the_model():
    markup = '</script><!--<img src="x">$script'
    result = scripted_model((1, [markup])).generate("")
    page = html.unescape(re.search('srcdoc="([^"]*)"', result._repr_html_())[1])
    assert "<img" not in page and "<!--" not in page
    assert not re.search(r"https?:|<link|\ssrc=(?!\\)", page)
    assert json.loads(re.search('id="data">(.*?)</script>', page)[1])["text"] == markup
