import pytest

from handrail.cli.files import read_text
from handrail.errors import RequestError


def test_a_byte_order_mark_is_dropped(tmp_path):
    (tmp_path / "a.txt").write_bytes("\ufeffcafé\r\n".encode())
    assert read_text(tmp_path / "a.txt") == "café\r\n"


def test_a_file_that_cannot_be_read_is_named_with_the_cause(tmp_path):
    with pytest.raises(RequestError, match="absent.txt: No such file"):
        read_text(tmp_path / "absent.txt")
    (tmp_path / "wide.txt").write_text("café", encoding="utf-16")
    with pytest.raises(RequestError, match="wide.txt is not UTF-8"):
        read_text(tmp_path / "wide.txt")
