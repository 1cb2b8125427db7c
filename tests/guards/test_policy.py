import pickle

import pytest

from handrail.errors import PolicyError
from handrail.guards import Guard, Rule


@pytest.fixture
def load(tmp_path):
    def load(text, encoding="utf-8"):
        path = tmp_path / "policy.toml"
        path.write_bytes(text.encode(encoding))
        return Guard.from_file(path)

    return load


def test_a_file_and_python_objects_give_the_same_rules(load):
    guard = load(
        '\ufeffearly_release = true\r\n[[rule]]\r\nname = "a"\r\npii = ["email"]\r\naction = "redact"\r\n'
    )
    assert guard.rules == (Rule(name="a", pii="email", action="redact"),)
    assert guard.early_release


@pytest.mark.parametrize(
    ("body", "key"),
    [
        ("regx = 'a'", "regx"),
        ("regex = '('", "regex"),
        (r"regex = '(a)\1'", "regex"),
        ("regex = 'a*'", "regex"),
        ("regex = 3", "regex"),
        (r'regex = "\brefund\b"', "regex"),
        ("regex = 'a'\naction = 'block'", "action"),
        ("regex = 'a'\non = 'both'", "on"),
        ("regex = 'a'\nphrases = ['b']", "phrases"),
        ("regex = 'a'\nthreshold = 0.3", "threshold"),
        ("regex = 'a'\ncase_sensitive = false", "case_sensitive"),
        ("regex = 'a'\nretries = 2", "retries"),
        ("regex = 'a'\naction = 'retry'\nretries = true", "retries"),
        ("regex = 'a'\naction = 'retry'\non = 'input'", "action"),
        ("regex = 'a'\naction = 'flag'\nmessage = 'x'", "message"),
        ("phrases = []", "phrases"),
        ("phrases = ['a', '']", "phrases"),
        ("pii = ['passport']", "pii"),
        ("pii = ['phone']\nregions = ['UK']", "regions"),
        ("pii = ['email']\nregions = ['GB']", "regions"),
        ("pii = ['email']\naction = 'prevent'", "action"),
        ("judge = 'x'\naction = 'redact'", "action"),
        ("judge = 'x'\nthreshold = 50", "threshold"),
        ("judge = 'x'\nthreshold = nan", "threshold"),
        ("judge = 'x'\ntimeout = 0", "timeout"),
        ("judge = 'x'\nurl = 'http://127.0.0.1/v1'", "model"),
        ("judge = 'x'\nurl = 'http://127.0.0.1/v1'\nmodel = 'm'\napi_key_env = 'UNSET_KEY'", "api_key_env"),
        ("schema = {type = 'text'}", "schema"),
        ("schema = 'absent.json'", "schema"),
        ("function = 'os:system'", "function"),
        ("regex = 'a'\n[[rule]]\nname = 'mine'\nregex = 'b'", "name"),
    ],
)
def test_a_mistake_names_the_file_the_rule_and_the_key(load, body, key):
    with pytest.raises(PolicyError, match=f"policy.toml: rule 'mine', key '{key}'"):
        load(f"[[rule]]\nname = 'mine'\n{body}")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "at least one rule"),
        ("[[rules]]\nname = 'a'", "did you mean 'rule'"),
        ("[rule]\nname = 'a'", "double brackets"),
        ("[[rule]]\nregex = 'a'", "rule 1, key 'name'"),
        ("[[rule]]\nname = 'a'", "rule 'a' has no check"),
        ("[[rule]]\nname = a", "line 2"),
        ("early_release = 'no'", "early_release"),
    ],
)
def test_a_malformed_policy_is_refused(load, text, message):
    with pytest.raises(PolicyError, match=message):
        load(text)


def test_unreadable_files(load, tmp_path):
    with pytest.raises(PolicyError, match="save it as UTF-8"):
        load("[[rule]]", "utf-16")
    with pytest.raises(PolicyError, match="absent.toml: cannot read"):
        Guard.from_file(tmp_path / "absent.toml")


@pytest.mark.parametrize("schema", ["'n.json'", "{type = 'integer'}", """'{"type": "integer"}'"""])
def test_a_schema_is_a_file_beside_the_policy_a_table_or_json(load, tmp_path, schema):
    (tmp_path / "n.json").write_text('{"type": "integer"}')
    guard = load(f"[[rule]]\nname = 'a'\nschema = {schema}")
    assert [guard.check(text).passed for text in ("3", "3.5")] == [True, False]


def test_a_guard_pickles():
    guard = pickle.loads(
        pickle.dumps(Guard([Rule(name="a", regex="b", action="redact")], early_release=True))
    )
    assert guard.early_release
    assert guard.check("abc").text == "a[REDACTED]c"
