import dataclasses
import os
import shutil
import socket
from contextlib import contextmanager
from urllib.parse import urlsplit

import pytest

from tests.demo.batch_steps import go, job, render, request_for  # noqa: F401 (fixtures)
from tests.support import unavailable
from ttsaccel import IndexTTS
from ttsaccel.demo import hosting
from ttsaccel.options import Options

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
LOOPBACK_ONLY = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"]
MICROPHONE = ["--use-fake-device-for-media-stream", "--use-fake-ui-for-media-stream"]
PATH = os.environ["PATH"]  # `served` empties it
PATIENCE = 120_000  # ms, for a busy machine
GRADIO_NOISE = pytest.mark.filterwarnings("ignore:::gradio.queueing")  # of its calls to pandas


class AsExpressive:
    """nano, with the controls of IndexTTS 2.5, whose emotion and flow settings it ignores."""

    model = "2.5"
    languages = ("zh", "en", "ja", "es", "ar", "yue")
    defaults = dataclasses.asdict(Options())
    keywords = frozenset(defaults)

    def __init__(self, tts):
        self.tts = tts

    def __getattr__(self, name):
        return getattr(self.tts, name)

    def stream(self, text, voice, **options):
        return self.tts.stream(text, voice, lang=options["lang"])


@contextmanager
def served(tts, baseline=None, port=0, jobs_folder=None):
    """The page's address. The server finds no program on PATH, and fails the test if it tries to leave the machine."""
    outbound = []
    resolve = socket.getaddrinfo
    connect = socket.socket.connect

    def check(host):
        if host not in ("127.0.0.1", b"127.0.0.1"):
            outbound.append(host)
            raise OSError(f"{host} is not loopback")

    with pytest.MonkeyPatch.context() as patch, hosting.listen("127.0.0.1", port) as listener:
        patch.setenv("PATH", "")
        for name in ("GRADIO_ANALYTICS_ENABLED", "GRADIO_SHARE", "GRADIO_SSR_MODE"):  # none may have a say
            patch.setenv(name, "True")
        patch.setattr(socket, "getaddrinfo", lambda host, *rest, **more: check(host) or resolve(host, *rest, **more))
        patch.setattr(socket.socket, "connect", lambda self, to: check(to[0]) or connect(self, to))
        with hosting.serving(tts, baseline, listener, jobs_folder=jobs_folder) as address:
            yield address
    assert not outbound


@pytest.fixture(scope="package")
def tts():
    with IndexTTS("nano", device="cpu") as tts:  # a GPU's compilers would need PATH
        yield tts


@pytest.fixture(scope="package")
def site(tts):
    with served(tts, lambda: IndexTTS("nano", accel=False, device="cpu")) as address:
        yield address


@pytest.fixture(scope="package")  # no longer: Playwright keeps an event loop running in this thread
def browser():
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=PATIENCE)
    with sync_playwright() as playwright:
        names = [os.environ.get("TTSACCEL_CHROMIUM") or "chromium", "chromium-browser"]
        found = (shutil.which(name, path=PATH) for name in [*names, playwright.chromium.executable_path])
        program = next(filter(None, found), None)
        if not program:
            unavailable("Chromium is not on PATH, and TTSACCEL_CHROMIUM does not name it")
        environment = os.environ | {"PATH": PATH}
        with playwright.chromium.launch(
            executable_path=program, args=QUIET + LOOPBACK_ONLY + MICROPHONE, env=environment
        ) as browser:
            yield browser


@pytest.fixture
def locale():
    return "en-US"


@pytest.fixture
def visit(browser, locale):
    """visit(address) is a page. A request to another host gets nowhere and fails the test, as does a script's error."""
    faults = []

    def check(request):
        if urlsplit(request.url).hostname not in ("127.0.0.1", None):
            faults.append(f"requested {request.url}")

    def visit(address, goes_offline=False):
        page = context.new_page()
        # What the page's own policy blocks never becomes a request, and shows only here.
        if not goes_offline:  # every failed request is then an error
            page.on("console", lambda message: message.type == "error" and faults.append(message.text))
            page.on("pageerror", lambda error: faults.append(error.stack))
        page.goto(address)
        page.locator("#spoken ol").wait_for()
        return page

    with browser.new_context(locale=locale) as context:
        context.set_default_timeout(PATIENCE)
        context.on("request", check)
        yield visit
    assert not faults
