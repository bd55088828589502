"""Makes the Speak tab's buttons start and stop its tasks."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gradio as gr

from ttsaccel.demo import markup
from ttsaccel.demo.controls import Inputs, Values
from ttsaccel.demo.tasks import PageTask, PageTasks, UserCancelled

Updates = Iterator[dict[str, Any]]  # new values, by the name of the output


@dataclass(frozen=True)
class Buttons:
    """Connects the buttons to the tasks of whichever page clicks them."""

    tasks: PageTasks
    folder: Path  # of uploads and results

    def run(
        self,
        button: gr.Button,
        task_name: str,
        work: Callable[[PageTask, Values], Updates],
        inputs: Inputs,
        outputs: Inputs,
        at_once: int | None = None,
    ) -> None:
        """Make a click on `button` run `work`.

        Args:
            button: It is disabled while the work runs.
            task_name: What another button says that it is waiting for.
            work: Takes the task and the inputs' values, and yields updates.
            inputs: The components that `work` reads, by name.
            outputs: The components that it updates. The one named "status" also reports a failure or a stop.
            at_once: How many pages may run it together. By default there is no limit.
        """

        def updates(values: Values, session: str | None) -> Updates:
            try:
                with self.tasks.start(session, task_name) as task:
                    if task.ahead is not None:
                        yield {"status": markup.note(f"Waiting for {task.ahead.name} to finish…")}
                    task.wait_for_turn()
                    yield from work(task, values)
            except UserCancelled:
                yield {"status": markup.note("Stopped.")}
            except Exception as error:
                yield {"status": markup.failure(error)}

        def handle(by_component: dict[Any, Any], request: gr.Request) -> Updates:
            values = {name: by_component[component] for name, component in inputs.items()}
            for update in updates(values, request.session_hash):
                if "status" in update:
                    update["status"] = markup.hide_folder(update["status"], self.folder)
                yield {outputs[name]: value for name, value in update.items()}

        # Gradio ignores a click while the last one runs, so the button shows that it is busy.
        button.click(None, None, button, js="() => ({__type__: 'update', interactive: false})")
        running = button.click(
            handle, set(inputs.values()), list(outputs.values()), show_progress="hidden", concurrency_limit=at_once
        )
        running.then(None, None, button, js="() => ({__type__: 'update', interactive: true})")

    def stop(self, button: gr.Button) -> None:
        """Gradio's own `cancels` would wait for the next yield, and leave the engine running until then."""

        def stop(request: gr.Request) -> None:
            self.tasks.stop(request.session_hash)

        button.click(stop, concurrency_limit=None)
