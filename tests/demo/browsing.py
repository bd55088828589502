"""Steps that the browser tests share."""

import threading
import time

from playwright.sync_api import expect

WATCH = """button => {
  button.wasBusy = false;
  new MutationObserver(() => (button.wasBusy = true)).observe(button, { attributeFilter: ["disabled"] });
}"""


class Held:
    """A real stream that waits after its first chunk until it is closed, so that no machine is too fast to stop."""

    def __init__(self, stream, patience=120):
        self.stream = stream
        self.patience = patience
        self.closed = threading.Event()
        self.later = None

    def __iter__(self):
        yield next(self.stream)
        self.closed.wait(self.patience)
        self.later = list(self.stream)

    def close(self):
        self.stream.close()
        self.closed.set()


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def press(page, name):
    """Returns when the job has ended."""
    pressed = button(page, name).element_handle()
    pressed.evaluate(WATCH)
    pressed.click()
    page.wait_for_function("button => button.wasBusy && !button.disabled", arg=pressed)


def download(page, link):
    with page.expect_download() as started:
        link.click()
    return started.value.path().read_bytes()


def write(page, text, spoken):
    page.locator("#text textarea").fill(text)
    expect(page.locator("#spoken")).to_contain_text(spoken)


def upload(page, name, data, kind="audio/wav"):
    page.locator("#clip input[type=file]").set_input_files({"name": name, "mimeType": kind, "buffer": data})
    expect(page.get_by_label("my clip", exact=True)).to_be_checked()


def attach(page, control, name, data):
    """Uploads a file to one of the Batch tab's controls, in place of what it held."""
    clear = page.locator(f"#{control}").get_by_label("Clear")
    if clear.count():
        clear.click()
    data = data.encode() if isinstance(data, str) else data
    page.locator(f"#{control} input[type=file]").set_input_files({"name": name, "mimeType": "", "buffer": data})
    expect(page.locator(f"#{control} a")).to_be_visible()


def open_batch_tab(page):
    with page.expect_response("**/batch/state*"):
        page.get_by_role("tab", name="Batch").click()


def eventually(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def overflows(page):
    page.set_viewport_size({"width": 360, "height": 740})
    return page.evaluate("document.documentElement.scrollWidth > innerWidth")
