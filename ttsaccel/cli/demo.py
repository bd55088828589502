"""`ttsaccel demo`"""

import time
import webbrowser
from contextlib import closing, suppress
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from ttsaccel.cli import shared
from ttsaccel.options import QUALITIES
from ttsaccel.util import checks, extras


def demo(
    model: shared.Model = None,
    port: Annotated[int | None, Option(min=0, max=65535, help="By default the first free one from 7860.")] = None,
    host: Annotated[str, Option(help="The page has no password, so take care with any other.")] = "127.0.0.1",
    browser: Annotated[bool, Option("--open", help="Open the page in a browser.")] = False,
    quality: Annotated[str, Option(help=f"What the page starts at. {shared.QUALITY_HELP}")] = "exact",
    jobs: Annotated[Path | None, Option(help="The folder for the Batch tab's jobs. By default the user's own.")] = None,
    device: shared.Device = None,
    precision: shared.Precision = "auto",
    backend: shared.Backend = "auto",
    cache_bytes: shared.CacheBytes = None,
    glossary: shared.Glossary = None,
) -> None:
    """Try the model in a web page."""
    checks.one_of("--quality", quality, QUALITIES)
    extras.need("demo", "The demo")

    from ttsaccel.demo import hosting
    from ttsaccel.models import loader
    from ttsaccel.text.glossary import read_glossary
    from ttsaccel.tts.indextts import IndexTTS

    terms = read_glossary(glossary)

    def baseline() -> IndexTTS:
        unquantized = "auto" if precision == "int8" else precision
        return IndexTTS(model, accel=False, device=tts.device, precision=unquantized, glossary=terms)

    with hosting.listen(host, port) as listener:  # a port in use is refused before the model loads
        model = loader.resolve(model, fetch_weights=True)
        tts = IndexTTS(
            model, device=device, precision=precision, backend=backend, cache_bytes=cache_bytes, glossary=terms
        )
        if tts.model == "nano" or tts.device.type != "cpu":  # elsewhere a word would hold the page up for long
            tts.infer("Hello.")  # so that the first click does not wait for kernels to compile
        shared.interrupt_on_termination()
        jobs = jobs or Path(typer.get_app_dir("ttsaccel"), "jobs")
        served = hosting.serving(tts, baseline, listener, quality, jobs)
        with closing(tts), served as address, suppress(KeyboardInterrupt):
            typer.echo(f"The demo is at {address} (Ctrl-C stops it)")
            if browser:
                webbrowser.open(address)
            while True:
                time.sleep(3600)
