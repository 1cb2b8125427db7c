import pytest

from handrail.cli.records import read_records
from handrail.errors import RequestError


def read(tmp_path, name, text):
    path = tmp_path / name
    path.write_bytes(text.encode())
    return read_records(path, ["text", "label"])


@pytest.mark.parametrize(
    "text",
    [
        'text,label\n"a, b;\nc",1\n',
        '\ufefftext,label\r\n\r\n"a, b;\nc",1\r\n,\r\n',
        '"text";"label"\n"a, b;\nc";1',
        ' Label \tTEXT\n1\t"a, b;\nc"\t\n',
    ],
)
def test_csv_as_spreadsheets_save_it(tmp_path, text):
    assert [record for _, record in read(tmp_path, "a.csv", text)] == [{"text": "a, b;\nc", "label": "1"}]


def test_json_lines_keep_their_numbers_and_unicode_separators(tmp_path):
    text = '\ufeff{"text": "a\u2028b", "label": true}\r\n\r\n{"text": "", "label": 0, "id": 7}'
    assert read(tmp_path, "a.txt", text) == [
        (1, {"text": "a\u2028b", "label": True}),
        (3, {"text": "", "label": 0, "id": 7}),
    ]


def test_a_cell_may_be_long(tmp_path):
    assert read(tmp_path, "a.csv", f"text,label\n{'x' * 200_000},1")[0][1]["text"] == "x" * 200_000


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", "Replies\ntext,label\na,1", "first row: must be a header that names 'text' and 'label'"),
        ("a.csv", "text,label,text\na,1,b", "first row"),
        ("a.csv", "", "first row"),
        ("a.csv", "text,label\na,1\nwell, no,1", "line 3: 3 cells"),
        ("a.csv", "text,label\na", "line 2: 1 cells"),
        ("a.csv", 'text,label\n"a,1\nb,0', "line 2: not CSV"),
        ("a.jsonl", '{"text": "a"}', "line 1: no key 'label'"),
        ("a.jsonl", '\n{"text": ', "line 2: not JSON"),
        ("a.json", '[{"text": "a", "label": 1}]', "line 1: not a JSON object"),
    ],
)
def test_a_mistake_names_its_line(tmp_path, name, text, message):
    with pytest.raises(RequestError, match=message):
        read(tmp_path, name, text)
