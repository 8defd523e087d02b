"""The page's jobs in Chromium, on a phone's screen and a laptop's: a one-hour call, 200 calls, and a what-if."""

import base64
import io
import itertools
import os
import re
import shutil

import av
import numpy as np
import pytest
from conftest import chromium
from playwright.sync_api import expect, sync_playwright
from repeated_call import repeat

from voiceagent import cli
from voiceagent.events import ToolCall
from voiceagent.testing import Call

OPEN = ".call:not([hidden])"
LOST_S = 0.5  # of audio in each minute, so that the clock and the audio drift half a minute apart
expect.set_options(timeout=30_000)


class Clerk:
    async def generate(self, messages, tools):
        said = messages[-1].text
        if "parcel" in said:
            yield ToolCall("1", "find_parcel", '{"number": 7}')
        elif said == "shipped":
            yield "It left on Monday, and will come on Friday."
        else:
            yield "Very well." if "pie" in said else "Espresso or filter, and what size?"


def find_parcel(number: int) -> str:
    """Says where a parcel is."""
    return "shipped"


def errand(folder, **options):
    """With a tool, an interruption, and a reply that cuts the user off."""
    call = Call(llm=Clerk(), tools=[find_parcel], record=folder, **options)
    call.user_says("Where is my parcel?")
    call.user_says("Never mind, I want a coffee.", when_agent_reaches="Monday")
    call.user_says("and a slice of pie.", into_reply_ms=350)
    return call


def build(source, *words):
    page = source.with_suffix(".html")
    assert cli.run(["report", str(source), "--json", "--html", str(page), *words]) in (0, 2)
    shutil.rmtree(source)
    return page


@pytest.fixture(scope="module")
def hour(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hour")
    call = errand(folder / "minute", settings={"audio.echo_cancellation": False})
    call.user_waits(50_000)
    assert call.turns[-1].cut_off
    repeat(folder / "minute", folder / "hour", 3600, block_s=0.5, lost_s=LOST_S)
    return build(folder / "hour")


@pytest.fixture(scope="module")
def many(tmp_path_factory):
    calls = tmp_path_factory.mktemp("many") / "calls"
    for name, options in {"0": {}, "1": {"profile": "patient"}, "slowest": {"final_ms": 1500}}.items():
        call = Call("Noon.", record=calls / name, **options)
        call.user_says("The time?")
        assert call.turns
    assert errand(calls / "hasty").turns
    for number in range(2, 198):
        shutil.copytree(calls / str(number % 2), calls / str(number), copy_function=os.link)
    (calls / "197" / "events.jsonl").unlink()
    return build(calls)


@pytest.fixture(scope="module")
def what_if(tmp_path_factory):
    call = Call("Noon.", "Monday.", record=(folder := tmp_path_factory.mktemp("what-if") / "call"))
    call.user_says("What is the time?")
    call.user_says("What is the day?", after_ms=4000)
    assert call.turns
    return build(folder, "--set", "endpointing.min_ms=900")


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium()) as launched:
        yield launched


@pytest.fixture(params=[390, 1280])
def visit(browser, request):
    """Afterwards the page must fit the screen, and have had no error and made no request."""
    page, trouble = browser.new_page(viewport={"width": request.param, "height": 800}), []
    page.on("pageerror", trouble.append)
    page.on("console", lambda message: trouble.append(message.text))

    def go(path):
        page.goto(path.as_uri())
        return page

    yield go
    assert page.evaluate("document.documentElement.scrollWidth") <= request.param
    assert page.evaluate("performance.getEntriesByType('resource').length") == 0
    assert trouble == []
    page.close()


def position(page):
    return page.locator(f"{OPEN} audio").evaluate("audio => audio.currentTime")


def left_of(page, selector):
    return page.locator(selector).last.evaluate("element => element.getBoundingClientRect().left")


def tab_to(page, selector):
    for _ in range(40):
        page.keyboard.press("Tab")
        if page.evaluate("selector => document.activeElement.matches(selector)", selector):
            return
    pytest.fail(f"Tab does not reach {selector}")


def column(page, name):
    place = page.locator("#index th").all_text_contents().index(name) + 1
    return page.locator(f"#index tbody tr:not([hidden]) td:nth-child({place})").all_text_contents()


def test_any_moment_of_an_hour_can_be_heard(visit, hour):
    page = visit(hour)
    tab_to(page, ".time")
    page.keyboard.type("47:12.5\n")
    assert position(page) == pytest.approx(2832.5)
    expect(page.locator(".playhead")).to_be_in_viewport()

    page.keyboard.press("Shift+Tab")
    for key, moved in (("ArrowRight", 5), ("Shift+ArrowLeft", -0.1), ("PageUp", 60)):
        before = position(page)
        page.keyboard.press(key)
        assert position(page) == pytest.approx(before + moved)
    before = position(page)
    page.keyboard.press("Space")
    page.wait_for_function("before => document.querySelector('audio').currentTime > before + 0.1", arg=before)
    page.keyboard.press("Space")
    expect(page.locator(".toggle")).to_have_text("Play")

    drawing, frame = page.locator(".timeline > svg"), page.locator(".timeline").bounding_box()
    width, playhead = drawing.bounding_box()["width"], left_of(page, ".playhead")
    page.keyboard.press("+")
    assert drawing.bounding_box()["width"] == pytest.approx(2 * width)
    assert left_of(page, ".playhead") == pytest.approx(playhead, abs=2)
    page.keyboard.press("0")
    assert drawing.bounding_box()["width"] == pytest.approx(frame["width"], abs=1)

    page.locator(".timeline").click(position={"x": frame["width"] / 4, "y": 90})
    seconds = page.locator("audio").evaluate("audio => audio.duration")
    assert seconds >= 3600
    assert position(page) == pytest.approx(seconds / 4, abs=seconds / frame["width"])


def test_the_waveform_stays_under_its_turn_at_the_end_of_an_hour(visit, hour):
    page = visit(hour)
    turn = page.locator("article").nth(-3)
    page.goto(f"{hour.as_uri()}#{turn.get_attribute('id')}")
    expect(turn).to_be_focused()
    page.keyboard.press("+")
    first_sound = page.locator("path.user[data-middle]").evaluate(
        "path => path.getPointAtLength(0).matrixTransform(path.getScreenCTM()).x"
    )
    mark = left_of(page, f"[data-turn='{turn.get_attribute('id')}'] rect")
    assert first_sound == pytest.approx(mark, abs=8)  # 100 ms at this zoom


def test_the_sound_is_where_its_turn_is_at_the_end_of_an_hour(hour):
    text = hour.read_text("utf-8")
    onset = float(re.findall(r'data-start="([\d.]+)"', text)[-3])
    with av.open(io.BytesIO(base64.b64decode(re.search(r"base64,([^\"]+)", text)[1]))) as file:
        file.seek(round((onset - 2) * av.time_base))
        loud = next(frame for frame in file.decode() if np.abs(frame.to_ndarray()).max() > 0.01)
    assert loud.time == pytest.approx(onset, abs=0.1)


def test_each_interruption_shows_what_was_said_heard_and_dropped(visit, hour):
    page = visit(hour)
    everything = page.locator("article").count()
    tab_to(page, ".filter select")
    page.keyboard.press("ArrowDown")
    expect(page.locator("article:not([hidden])")).to_have_count(everything * 2 // 3)

    page.locator(".timeline").focus()
    page.keyboard.press("End")
    page.keyboard.press("p")
    early = page.locator("article:focus")
    words = ["Never mind, I want a coffee.", "Espresso", "or filter, and what size?", "and a slice of pie."]
    expect(early.locator(".said p")).to_have_text(words)
    expect(early.locator("em").first).to_have_text("cut the user off")
    expect(early.locator(".reasons li", has_text="ended: the user went on")).to_be_in_viewport()
    player = page.locator(".player").bounding_box()
    assert early.bounding_box()["y"] >= player["y"] + player["height"]

    page.keyboard.press("p")
    stopped = page.locator("article:focus .said p")
    expect(stopped.nth(1)).to_contain_text('find_parcel({"number": 7})')
    assert stopped.all_text_contents()[2:] == ["It left on Monday,", " and will come on Friday.", words[0]]

    boxes = page.locator(".timeline foreignObject div").evaluate_all(
        "all => all.map(text => text.getBoundingClientRect()).filter(box => box.width).map(b => [b.y, b.x, b.right])"
    )
    assert len(boxes) > everything
    for (row, _, right), (next_row, next_left, _) in itertools.pairwise(sorted(boxes)):
        assert row != next_row or right <= next_left + 0.5


def test_two_hundred_calls_sort_and_open_by_keyboard(visit, many):
    page = visit(many)
    assert len(column(page, "call")) == 200
    tab_to(page, "#index th button")
    for name, worst in (("max ms", "slowest"), ("cut-offs", "hasty"), ("failures", "197")):
        while page.evaluate("document.activeElement.textContent") != name:
            tab_to(page, "#index th button")
        page.keyboard.press("Enter")
        figures = [int(text) for text in column(page, name) if text != "–"]
        assert figures == sorted(figures, reverse=True)
        assert column(page, "call")[0].startswith(worst)

    tab_to(page, "#index tbody a")
    page.keyboard.press("Enter")
    expect(page.locator(f"{OPEN} .finding")).to_contain_text("is not a recording")
    tab_to(page, f"{OPEN} a")
    page.keyboard.press("Enter")
    expect(page.locator("#index tr:focus")).to_contain_text("unreadable")

    page.locator("[type=search]").fill("patient 195")
    page.locator("#index tbody tr:not([hidden]) a").first.click()
    expect(page.locator(f"{OPEN} article p")).to_have_text(["The time?", "Noon."])
    page.locator(f"{OPEN} article button").click()
    expect(page.locator("article.on")).to_have_count(1)
    assert page.locator(".call:has(article)").count() == page.locator(".call:has(audio)").count() == 199


def test_profiles_compare_and_the_slowest_turn_is_one_step_away(visit, many):
    page = visit(many)
    assert page.locator("#profiles thead th").all_text_contents() == ["figure", "default", "patient"]
    default, patient = page.locator("#profiles tr", has_text="latency p50").locator("td").all_text_contents()
    assert int(default) + 200 < int(patient)
    assert sum(map(int, page.locator(".histogram td:nth-child(2)").all_text_contents())) == 200

    tab_to(page, "#slowest a")
    page.keyboard.press("Enter")
    expect(page.locator(f"{OPEN} h2")).to_contain_text("slowest")
    expect(page.locator("article:focus b")).to_have_text(page.locator("dd").nth(4).text_content())
    expect(page.locator("article:focus .waterfall .recognition")).to_be_in_viewport()


def test_a_recording_stands_beside_its_what_if(visit, what_if):
    page = visit(what_if)
    expect(page.locator("#what-if")).to_contain_text("--set endpointing.min_ms=900")
    turn = page.locator("article").last
    expect(turn.locator("p.agent")).to_have_text(["Monday.", "Monday."])
    recorded, replayed = (int(text.removesuffix(" ms")) for text in turn.locator("b").all_text_contents())
    assert recorded < 900 <= replayed
    expect(turn.locator(".change").first).to_contain_text("commit_ms")
    first, second = (card.bounding_box() for card in turn.locator(".card").all())
    assert (first["y"] == second["y"]) == (page.viewport_size["width"] == 1280)
    assert left_of(page, "rect.what-if") > left_of(page, "rect.agent")
