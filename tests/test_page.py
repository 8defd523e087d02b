import shutil

import pytest
from conftest import chromium
from playwright.sync_api import expect, sync_playwright

from voiceagent.testing import Call

MARKUP = "</script></title><img src=x onerror=alert(1)>&amp; [red]\x1b[2J"


@pytest.fixture
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium())


@pytest.fixture
def recording(tmp_path):
    call = Call("One, two, three, four, five, six.", "Fine.", record=tmp_path / "<b>call")
    call.user_says(MARKUP)
    call.user_says("Stop.", when_agent_reaches="three")
    assert len(call.turns) == 2
    return tmp_path / "<b>call"


def test_the_page_stands_alone_shows_text_as_text_and_plays_a_turn(browser, recording, command, tmp_path):
    assert command("report", recording, "--html", tmp_path / "report.html")[0] == 0
    shutil.rmtree(recording)
    page, trouble = browser.new_page(), []
    page.on("pageerror", trouble.append)
    page.on("console", lambda message: trouble.append(message.text))
    page.on("request", lambda request: request.url.startswith(("data:", "file:")) or trouble.append(request.url))
    page.goto((tmp_path / "report.html").as_uri())

    assert page.locator("article p.user").all_text_contents() == [MARKUP, "Stop."]
    assert page.locator("img, h2 b").count() == 0
    assert page.locator("article s").first.text_content() == " four, five, six."
    for drawing in ("path.user", "path.agent", "rect.wait", ".waterfall i.endpoint"):
        box = page.locator(drawing).first.bounding_box()
        assert box["width"] > 20 and box["height"] > 5

    page.locator("svg[data-turn] rect").last.click()
    expect(page.locator("article.on p.user")).to_have_text("Stop.")
    expect(page.locator("article.on")).to_have_count(0, timeout=30_000)
    assert page.locator("audio").last.evaluate("audio => audio.ended && audio.duration") > 1
    assert trouble == []


def test_the_terminal_shows_text_as_text(recording, command):
    for words in (["report"], ["replay", "--set", "endpointing.max_ms=1000", "--set", "endpointing.mode=fixed"]):
        out = command(*words, recording)[1]
        assert "&amp; [red]" in out and "\x1b" not in out
