"""The playground in headless Chromium. Run with `pytest -m browser`."""

import shutil

import pytest

from handrail.guards import Guard, Rule
from tests.server.running import serving, wait_until

pytestmark = pytest.mark.browser
MARKUP = "<img src=x onerror=alert(1)><b>bold</b>"
GUARD = Guard([Rule(name="<i>codes</i>", regex="Q[0-9]{4}", action="redact")])


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    path = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    assert path, "these tests need Chromium on PATH"
    loopback_only = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-quic", loopback_only])


@pytest.fixture
def visit(browser):
    """Opens a server's playground. The test fails if the page throws, or asks anything of another origin."""
    page = browser.new_page()
    faults = []
    page.on("pageerror", faults.append)
    page.on(
        "console", lambda message: "Content Security Policy" in message.text and faults.append(message.text)
    )

    def go(server):
        page.on("request", lambda request: request.url.startswith(server.url) or faults.append(request.url))
        page.goto(server.url)
        return page

    yield go
    page.close()
    assert faults == []


def fill(page, prompt, kind="none", source=None):
    page.fill("#prompt", prompt)
    page.select_option("#kind", kind)
    if source is not None:
        page.fill("#source", source)


def run(page):
    page.keyboard.press("Control+Enter")
    page.locator("#stop:disabled").wait_for()


def test_a_trace_with_its_bars_and_the_unconstrained_answer(visit, server):
    page = visit(server)
    fill(page, "cat", "regex", "cot")
    run(page)
    assert page.inner_text("#output .hr-text") == "cot∎"
    assert page.locator("#output .hr-token.hr-level-4").all_inner_texts() == ["o", "t"]
    assert page.inner_text("#unconstrained .hr-text") == "cat∎"
    assert page.locator(".hr-parting").all_inner_texts() == ["o", "a"]
    page.locator(".hr-token").nth(1).click()
    banned = page.locator(".hr-banned .hr-code").first
    assert banned.inner_text() == '"a"'
    assert banned.evaluate("node => getComputedStyle(node).textDecorationLine") == "line-through"
    assert page.locator(".hr-taken .hr-masked .hr-fill").evaluate("node => node.style.width") == "100%"


def test_the_keyboard_alone(visit, server):
    page = visit(server)
    for _ in range(2):
        page.keyboard.press("Tab")
    page.keyboard.press("Control+a")
    page.keyboard.type("{}")
    run(page)
    for _ in range(12):
        page.keyboard.press("Tab")
        if page.locator(".hr-token:focus").count():
            break
    selected = page.locator("#output h2").inner_text()
    page.keyboard.press("ArrowRight")
    assert page.locator("#output h2").inner_text() != selected
    assert page.locator('.hr-token:focus[aria-pressed="true"]').count() == 1


def test_output_streams_in_and_escape_stops_it(visit, server):
    page = visit(server)
    fill(page, "~")
    page.fill("#max-tokens", "2000")
    page.click("#run")
    page.locator(".hr-token").nth(3).wait_for()
    page.keyboard.press("Escape")
    page.get_by_text("Stopped.").wait_for()
    wait_until(lambda: server.metric("handrail_requests_running") == 0)
    assert page.locator(".hr-token").count() < 2000


def test_every_example_runs_and_fits_a_narrow_screen(visit, server):
    page = visit(server)
    page.set_viewport_size({"width": 340, "height": 700})
    for index in range(page.locator("#example option").count()):
        page.select_option("#example", index=index)
        run(page)
        assert page.locator(".error:visible").count() == 0
        assert page.locator(".hr-token").count()
        assert page.evaluate("document.documentElement.scrollWidth") <= 340


def test_a_constraint_error_shows_in_place(visit, server):
    page = visit(server)
    fill(page, "hi", "json", '{\n  "type": oops\n}')
    run(page)
    assert "line 2" in page.inner_text("#source-error")
    assert (
        page.locator("#source:focus").evaluate("node => node.value.slice(node.selectionStart)") == "oops\n}"
    )
    page.fill("#source", "{}")
    run(page)
    assert page.locator(".error:visible").count() == 0


def test_markup_stays_text(visit, server):
    page = visit(server)
    fill(page, f'{{"{MARKUP}": "{MARKUP}"}}', "json", "{}")
    run(page)
    assert all(MARKUP in page.inner_text(place) for place in ("#output", "#fields", "#unconstrained"))
    assert page.locator("main img, main b").count() == 0


@pytest.mark.parametrize("is_proxy", [False, True])
def test_a_key_and_a_verdict(visit, server, is_proxy):
    with serving(guard=GUARD, api_key="sesame", upstream=server.url if is_proxy else None) as guarded:
        page = visit(guarded)
        page.fill("#key", "sesame")
        fill(page, f"{MARKUP} Q1234", "ban", "cat")
        run(page)
        assert page.inner_text("#output") == f"{MARKUP} [REDACTED]"
        assert "<i>codes</i>: redact" in page.inner_text("#verdict")
        assert "1234" not in page.inner_text("#result")
        assert page.locator("main img, main b, main i").count() == 0
