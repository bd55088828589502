"""Every string of the page has its Chinese, and the page shows it."""

import ast
import json
import re
from pathlib import Path

import httpx
import pytest
from playwright.sync_api import expect
from starlette.requests import HTTPConnection

from tests.demo.browsing import button, overflows, press, write
from tests.demo.conftest import GRADIO_NOISE, AsExpressive, served
from tests.demo.test_speak_tab import contrast_with_white
from ttsaccel.demo import language
from ttsaccel.demo.batch_tab import form
from ttsaccel.tts.voice_cache import BUILT_IN

PACKAGE = Path(language.__file__).parent
IN_SCRIPTS = re.compile(r'\bsay\(\s*("(?:[^"\\]|\\.)*")')
IN_HTML = re.compile(r'<[^<>]* data-say[^<>]*>([^<>]+)<| (?:aria-label|placeholder)="([^"{]+)"')
MARKED = re.compile(r"__i18n__(\{.*?\})")
NAMES = {*BUILT_IN, *form.FORMATS}  # the same in every language


def literals_in_python(source):
    for node in ast.walk(ast.parse(source)):
        if not isinstance(node, ast.Call) or not node.args:
            continue
        function = ast.unparse(node.func).rpartition(".")[2]
        if function in ("say", "label", "phrase"):
            assert function == "label" or not isinstance(node.args[0], ast.JoinedStr), ast.unparse(node)
            if isinstance(node.args[0], ast.Constant):
                yield node.args[0].value


def strings_in_the_source():
    found = set()
    for path in PACKAGE.rglob("*"):
        if path.suffix not in (".py", ".js", ".html"):
            continue
        source = path.read_text("utf-8")
        found |= {text or attribute for text, attribute in IN_HTML.findall(source)}
        if path.suffix == ".py":
            found |= set(literals_in_python(source))
        else:
            found |= {json.loads(literal) for literal in IN_SCRIPTS.findall(source)}
    return found


def shown_components(config):
    components = {component["id"]: component for component in config["components"]}
    [endpoint] = [event for event in config["dependencies"] if event["api_name"] == "gen_single"]
    hidden = {*endpoint["inputs"], *endpoint["outputs"], endpoint["targets"][0][0]}
    return [component for number, component in components.items() if number not in hidden]


@pytest.fixture(scope="module")
def config(tts):
    """That of a page with every control."""
    with served(AsExpressive(tts)) as address:
        return httpx.get(f"{address}/config", trust_env=False, timeout=120).json()


@pytest.fixture(scope="module")
def component_strings(config):
    found = set()
    for component in shown_components(config):
        props = component["props"]
        found |= {props.get(name) for name in ("label", "info", "placeholder")}
        found |= {name for name, _ in props.get("choices") or ()}
        if component["type"].endswith("button") and not props.get("label"):
            found.add(props["value"])
    return found - {None, "", *NAMES}


def test_every_component_is_marked_for_translation(component_strings):
    assert {text for text in component_strings if not MARKED.fullmatch(text)} == set()


def test_the_tables_hold_just_the_strings_of_the_page(component_strings):
    labels = {json.loads(marker)["key"] for text in component_strings for marker in MARKED.findall(text)}
    wanted = labels | strings_in_the_source()
    assert wanted - language.chinese().keys() == set(), "These have no translation."
    assert language.chinese().keys() - wanted == set(), "These are not used."


def test_a_translation_has_the_values_of_its_original():
    for english, chinese in language.chinese().items():
        assert chinese and set(re.findall(r"\{(\w+)", chinese)) == set(re.findall(r"\{(\w+)", english)), english


def test_the_tables_agree():
    for path in PACKAGE.rglob("chinese.json"):
        assert json.loads(path.read_text("utf-8")).items() - language.chinese().items() == set()


def test_no_event_of_the_page_holds_a_connection(config):
    queued = [event["api_name"] for event in config["dependencies"] if event["backend_fn"] and event["queue"]]
    assert queued == ["gen_single"] and not config["connect_heartbeat"]


@pytest.mark.parametrize(
    ("headers", "expected"),
    [
        ({}, "en"),
        ({"accept-language": "zh-TW,zh;q=0.9"}, "zh-CN"),
        ({"accept-language": "fr,zh;q=0.5"}, "en"),
        ({"accept-language": "zh-CN", "cookie": "ttsaccel-language=en"}, "en"),
        ({"accept-language": "en", "cookie": "ttsaccel-language=zh-CN"}, "zh-CN"),
    ],
)
def test_the_switch_wins_over_the_browser(headers, expected):
    raw = [(name.encode(), value.encode()) for name, value in headers.items()]
    assert language.language_of(HTTPConnection({"type": "http", "headers": raw})) == expected


@pytest.mark.slow
@GRADIO_NOISE
@pytest.mark.parametrize("locale", ["zh-TW"])
def test_a_chinese_browser_gets_chinese_and_the_switch_loses_nothing(visit, site):
    page = visit(site)
    expect(page.locator(".banner")).to_contain_text("内置的小模型")
    expect(page.locator("#clip")).to_contain_text("点击上传")  # Gradio's own words
    write(page, "Speak", "Speak")  # a user's text is not translated
    page.get_by_label("随机种子").fill("x")
    press(page, "朗读")
    expect(page.locator("#status")).to_contain_text("随机种子必须是整数")
    page.get_by_label("随机种子").fill("7")
    page.get_by_label("baritone").check()
    press(page, "朗读")
    expect(page.locator("#figures")).to_contain_text("首音延迟")
    assert "__i18n__" not in page.locator("body").inner_text()

    button(page, "English").click()
    expect(page.locator("#figures")).to_contain_text("First sound")
    expect(page.locator("#clip")).to_contain_text("Click to Upload")
    expect(page.locator("#text textarea")).to_have_value("Speak")
    expect(page.get_by_label("Seed")).to_have_value("7")
    expect(page.get_by_label("baritone")).to_be_checked()
    expect(button(page, "中文")).to_be_visible()
    assert not overflows(page)


@pytest.mark.slow
@GRADIO_NOISE
@pytest.mark.parametrize("locale", ["zh-CN"])
def test_hints_and_the_chosen_language_can_be_read(visit, tts):
    with served(AsExpressive(tts)) as address:
        page = visit(address)
        page.set_viewport_size({"width": 1100, "height": 900})
        assert contrast_with_white(page.get_by_text("“快速”会减少")) >= 4.5
        chosen = page.get_by_label("语言")
        expect(chosen).to_have_value("自动识别")
        text_width = 4 * chosen.evaluate("input => parseFloat(getComputedStyle(input).fontSize)")
        arrow = chosen.locator("..").locator(".dropdown-arrow")
        assert chosen.bounding_box()["x"] + text_width <= arrow.bounding_box()["x"]
        page.close()
