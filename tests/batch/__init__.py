"""What the batch tests share."""

import json
import zipfile
from pathlib import Path

from ttsaccel.batch import plan, settings

EXAMPLES = Path(__file__).parents[2] / "examples"


def write(name, content, encoding="utf-8"):
    """Text, bytes, or a list of JSON Lines rows in which a string stands for a row's text."""
    if isinstance(content, list):
        content = "".join(json.dumps({"text": row} if isinstance(row, str) else row) + "\n" for row in content)
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode(encoding))
    return Path(name)


def read(file, root=None, **given):
    """The plan alone, with no model."""
    given = given if "output_dir" in given else {"output": "all.wav"} | given
    made = plan.read(Path(file), settings.resolve(given, settings.kind_of(Path(file))), root)
    made.diagnostics.stop_at_problems(made.file)
    return made


def rows(file, **given):
    return [row for _, row in read(file, **given).rows()]


def texts(file, **given):
    return [row.text for row in rows(file, **given)]


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir() if path.is_file()}


def stop_at(count):
    """A `progress` that stops the job after so many rows."""

    def progress(done, total):
        if done >= count:
            raise InterruptedError

    return progress


def set_fingerprint(monkeypatch, fingerprint):
    def initialize(executor, tts):
        executor.tts = tts
        executor.fingerprint = fingerprint

    monkeypatch.setattr("ttsaccel.batch.executor.LocalExecutor.__init__", initialize)


def epub(name, documents, contents=None, ncx=False, extra=None):
    """`documents` maps names to bodies, in reading order. `contents` maps links to titles."""
    items = [
        f'<item id="d{i}" href="{n.replace(" ", "%20")}" media-type="application/xhtml+xml"/>'
        for i, n in enumerate(documents)
    ]
    spine = "".join(f'<itemref idref="d{i}"/>' for i in range(len(documents)))
    page = '<html xmlns="http://www.w3.org/1999/xhtml"><head><title>Untitled</title></head><body>{}</body></html>'
    files = {f"text/{name}": page.format(body) for name, body in reversed(documents.items())}
    if contents and ncx:
        point = '<navPoint><navLabel><text>{1}</text></navLabel><content src="{0}"/></navPoint>'
        points = "".join(point.format(*entry) for entry in contents.items())
        files["text/toc.ncx"] = f'<ncx xmlns="http://www.daisy.org/z3986/2005/ncx/"><navMap>{points}</navMap></ncx>'
        items.append('<item id="toc" href="toc.ncx" media-type="application/x-dtbncx+xml"/>')
    elif contents:
        links = "".join(f'<li><a href="{link}">{title}</a></li>' for link, title in contents.items())
        files["text/nav.xhtml"] = page.format(
            f'<nav xmlns:epub="http://www.idpf.org/2007/ops" epub:type="toc"><ol>{links}</ol></nav>'
        )
        items.append('<item id="toc" href="nav.xhtml" media-type="application/xhtml+xml" properties="nav"/>')
    files["text/book.opf"] = (
        '<package xmlns="http://www.idpf.org/2007/opf" version="3.0" unique-identifier="id">'
        '<metadata xmlns:dc="http://purl.org/dc/elements/1.1/"><dc:identifier id="id">sample</dc:identifier>'
        "<dc:title>The Keeper</dc:title><dc:language>en</dc:language></metadata>"
        f"<manifest>{''.join(items)}</manifest><spine>{spine}</spine></package>"
    )
    files["META-INF/container.xml"] = (
        '<container version="1.0" xmlns="urn:oasis:names:tc:opendocument:xmlns:container"><rootfiles>'
        '<rootfile full-path="text/book.opf" media-type="application/oebps-package+xml"/></rootfiles></container>'
    )
    with zipfile.ZipFile(name, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("mimetype", "application/epub+zip", zipfile.ZIP_STORED)
        for inner, text in (files | (extra or {})).items():
            archive.writestr(inner, text)
    return Path(name)
