import pytest

from handrail.guards import Guard, Rule

GUARD = Guard([Rule(name="pii", pii=["email", "phone", "card", "iban", "ssn", "ip"], action="redact")])


@pytest.mark.parametrize(
    ("kind", "marked"),
    [
        ("email", "Write to «jo.o'neil+x@mail.example.co.uk»."),
        ("email", "<«zoë@bücher.example»>, '«a@b.io»'"),
        ("email", "请联系«jo@example.com»获取"),
        ("card", "«4111111111111111»."),
        ("card", r'"Card:\n«4111111111111111»"'),
        ("card", "«4111 1111 1111 1111» 12 27"),
        ("card", "2024 «4111-1111-1111-1111», «3782 822463 10005»"),
        ("card", "«4111\u202f1111\u20111111\u00a01111»"),
        ("card", "卡号«４１１１１１１１１１１１１１１１»是"),
        ("iban", "«GB82 WEST 1234 5698 7654 32» from today"),
        ("iban", "«BE68 5390 0754 7034» «de89370400440532013000»."),
        ("ssn", "«536-90-4399», «536 90 4399»"),
        ("ssn", "SSN: «536904399»"),
        ("ip", "http://«192.0.2.17»:8080/ and «198.51.100.4»."),
        ("ip", "ip:«192.0.2.17»/24"),
        ("ip", "[«2001:db8::1»]:443, host:«2001:db8:0:0:0:0:2:1»: «::ffff:192.0.2.1»."),
        ("phone", "«(415) 555-2671» or «415.555.2671 x12»."),
        ("phone", "«+44 (0)20 7946 0958», «020 7946 0958»"),
        ("phone", "It is «+81\u00a03\u20111234\u20115678»"),
        ("phone", "Try «555-123-4567» 24 hours a day, or («+1 415 555 2671»)"),
        ("phone", "Since 2019 «(415) 555-2671» «415-555-2672» «020 7946 0958» 9 to 5"),
        ("phone", "Call me on «9472 7916»"),
    ],
)
def test_personal_data_is_found_exactly(kind, marked):
    text = marked.replace("«", "").replace("»", "")
    findings = Guard([Rule(name="pii", pii=kind)]).check(text).findings
    for start, end in reversed([finding.span for finding in findings]):
        text = f"{text[:start]}«{text[start:end]}»{text[end:]}"
    assert text == marked
    assert {finding.detail for finding in findings} == {kind}


@pytest.mark.parametrize(
    "text",
    [
        "npm install left-pad@1.3.0, @handle, root@localhost",
        "4111 1111 1111 1112 fails its checksum, as does GB82 WEST 1234 5698 7654 33",
        "0.4111111111111111, id4111111111111111, 4111111111111111f",
        "1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18",
        "2016 2017 2018 2019 2020 2021 2022 2023 2024 2025 2026 2027, 4111 11111 1111 111",
        "666-90-4399, part 536904399",
        "999.1.1.1, 1.3.6.1.4.1, v1.2.3.4",
        "items[1::2], Face::add, at 12:30:45, aa:bb:cc:dd:ee:ff",
        "Call on 2024-03-15 or 01.02.2024 about $1,234,567.89",
        "Your order number is 4155552671",
    ],
)
def test_look_alikes_are_left(text):
    assert GUARD.check(text).findings == ()


def test_regions_say_where_national_numbers_are_from():
    text = "It is 612 34 56 78"
    assert GUARD.check(text).passed
    assert not Guard([Rule(name="pii", pii="phone", regions="ES")]).check(text).passed
