"""The page with a trimmed IndexTTS 2.5, in headless Chromium."""

import re
import threading

import pytest
import soundfile
from playwright.sync_api import expect

from tests.demo.browsing import attach, button, open_batch_tab, overflows, press, write
from tests.demo.conftest import GRADIO_NOISE, served
from tests.models.indextts import folders
from tests.models.indextts.test_stopping import after_flow_step
from ttsaccel import IndexTTS
from ttsaccel.demo.batch_tab.runner import JobRunner
from ttsaccel.demo.tasks import PageTasks
from ttsaccel.tts.voice_cache import BUILT_IN

pytestmark = [pytest.mark.slow, GRADIO_NOISE, pytest.mark.filterwarnings("ignore:.*was cut off")]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    folders.write_trimmed("2.5", folder)
    with IndexTTS(folder, device="cpu", precision="float32", cache_bytes=2**26) as model:
        yield model


@pytest.fixture(scope="module")
def address(model):
    with served(model) as address:
        yield address


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    path = tmp_path_factory.mktemp("voice") / "short.wav"
    soundfile.write(path, soundfile.read(BUILT_IN["alto"])[0][:12000], 24000)
    return path


@pytest.fixture
def calls(model, clip, monkeypatch):
    """The options of each stream. They are kept short, as random weights never stop by themselves."""
    calls = []
    stream = model.stream

    def brief(text, voice, **options):
        calls.append(options)
        return stream(text, clip, max_mel_tokens=8, **options)

    monkeypatch.setattr(model, "stream", brief)
    return calls


def test_the_controls(visit, address, calls):
    page = visit(address)
    expect(page.locator(".top")).to_contain_text("IndexTTS 2.5")
    expect(page.locator(".banner")).to_have_count(0)
    write(page, "Son 2.", re.compile(r"Son \w+\.", re.IGNORECASE))
    page.get_by_label("Language").click()
    page.get_by_role("option", name="Spanish").click()
    expect(page.locator("#spoken")).to_contain_text(re.compile("dos", re.IGNORECASE))

    page.get_by_label("Clip", exact=True).check()
    expect(page.locator("#emotion-clip")).to_be_visible()
    page.get_by_label("Sliders").check()
    page.get_by_label("number input for Sad").fill("0.5")
    page.get_by_role("button", name="Sampling").click()
    expect(page.get_by_label("number input for Flow steps")).to_have_value("25")
    page.get_by_label("Fast", exact=True).check()
    expect(page.get_by_label("number input for Flow steps")).to_have_value("12")
    page.get_by_label("number input for Flow steps").fill("3")
    page.locator("#flow-steps .reset-button").click()
    expect(page.get_by_label("number input for Flow steps")).to_have_value("12")
    page.get_by_label("number input for Flow steps").fill("2")
    page.get_by_label("number input for Flow steps").blur()
    press(page, "Speak")
    expect(page.locator("#figures .facts")).to_be_visible()
    wanted = {"lang": "es", "emo_vector": [0, 0, 0.5, 0, 0, 0, 0, 0], "flow_steps": 2, "temperature": 0.8}
    assert {name: calls[0][name] for name in wanted} == wanted
    assert calls[0]["quality"] == "fast"
    assert calls[0]["emo_alpha"] == 0.65
    expect(page.locator("#status .caution")).to_contain_text("cut off after 8 codes")

    page.reload()  # which closes Sampling
    expect(page.get_by_label("number input for Sad")).to_have_value("0.5")
    press(page, "Speak")
    assert calls[1] == calls[0]
    assert not overflows(page)


def test_an_example_s_language_lasts_until_its_text_is_replaced(visit, address):
    page = visit(address)
    language = page.get_by_label("Language")
    button(page, "A pause").click()
    expect(page.locator("#spoken")).to_contain_text(re.compile("winner", re.IGNORECASE))
    button(page, "Spanish").click()
    expect(page.locator("#spoken")).to_contain_text(re.compile("veinte", re.IGNORECASE))
    write(page, "Buenos días. Son 2.", re.compile(r"Son dos\.", re.IGNORECASE))
    page.reload()
    expect(language).to_have_value("Spanish")
    write(page, "I have 3 cats.", re.compile("three cats", re.IGNORECASE))
    expect(language).to_have_value("Detect")

    button(page, "Spanish").click()
    language.click()
    page.get_by_role("option", name="English").click()
    write(page, "I have 4 cats.", re.compile("four cats", re.IGNORECASE))
    expect(language).to_have_value("English")


def test_stop_ends_a_render_within_a_flow_step(visit, address, calls, clip, monkeypatch):
    def stop_in_first_step(owner, start, stop, status):
        """The first flow step lasts until the server has had the click."""
        rendering = threading.Event()
        clicked = threading.Event()
        real_stop = owner.stop
        monkeypatch.setattr(owner, "stop", lambda *args: (real_stop(*args), rendering.is_set() and clicked.set())[0])
        steps = after_flow_step(monkeypatch, 1, lambda: (rendering.set(), clicked.wait(120)))
        button(page, start).click()
        while not rendering.is_set():
            page.wait_for_timeout(20)
            expect(page.locator(".note.error:visible")).to_have_count(0, timeout=1000)
        page.locator(stop).click()
        expect(page.locator(status)).to_contain_text("Stopped.")
        return steps

    page = visit(address)
    write(page, "Yes.", re.compile("yes", re.IGNORECASE))
    assert len(stop_in_first_step(PageTasks, "Speak", "#stop-speak", "#status")) == 1
    open_batch_tab(page)
    attach(page, "file", "rows.csv", "text,voice,max_mel_tokens\nYes.,short.wav,8\n")
    attach(page, "named", clip.name, clip.read_bytes())
    assert len(stop_in_first_step(JobRunner, "Render", "#stop-render", "#progress")) == 1
