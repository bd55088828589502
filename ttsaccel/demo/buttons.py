"""Makes a tab's buttons start and stop its job."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import Any

import gradio as gr

from ttsaccel.demo import markup
from ttsaccel.demo.controls import Inputs, Values
from ttsaccel.demo.jobs import PageTask, PageTasks, UserCancelled

Updates = Iterator[dict[str, Any]]  # new values, by the name of the output


@dataclass(frozen=True)
class Buttons:
    jobs: PageTasks
    tab: str
    folder: Path  # of uploads and results

    def run(
        self,
        button: gr.Button,
        work: Callable[[PageTask, Values], Updates],
        inputs: Inputs,
        outputs: Inputs,
        at_once: int | None = None,
    ) -> None:
        """A click runs `work`. If it fails or is stopped, the output named "status" says so."""

        def updates(values: Values, session: str | None) -> Updates:
            try:
                with self.jobs.start(session, self.tab) as job:
                    yield from work(job, values)
            except UserCancelled:
                yield {"status": markup.note("Stopped.")}
            except Exception as error:
                yield {"status": markup.failure(error)}

        def handle(values: dict[Any, Any], request: gr.Request) -> Updates:
            for update in updates({name: values[part] for name, part in inputs.items()}, request.session_hash):
                yield {outputs[name]: self.tidy(new) if name == "status" else new for name, new in update.items()}

        # Gradio ignores a click while the last one runs, so the button shows that it is busy.
        button.click(None, None, button, js="() => ({__type__: 'update', interactive: false})")
        button.click(
            handle, set(inputs.values()), list(outputs.values()), show_progress="hidden", concurrency_limit=at_once
        ).then(None, None, button, js="() => ({__type__: 'update', interactive: true})")

    def stop(self, button: gr.Button) -> None:
        """Gradio's own `cancels` would wait for the next yield, and leave the engine running until then."""

        def stop(request: gr.Request) -> None:
            self.jobs.stop(request.session_hash, self.tab)

        button.click(stop, concurrency_limit=None)

    def tidy(self, html: str) -> str:
        """Users know an upload by its name, not by where it is kept."""
        return re.sub(re.escape(escape(str(self.folder))) + r"[\\/]\w+[\\/]?", "", html)
