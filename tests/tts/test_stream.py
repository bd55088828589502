"""`stream` and `astream`, with the built-in model."""

import asyncio
import gc
import queue
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import error, eventually, intercept
from ttsaccel import IndexTTS, InputError
from ttsaccel.text import sentences

FORTY_WORDS = (
    "When the last ferry had gone and the sky was grey we sat on the wall by the old mill "
    "and ate our bread and told each other all that we had seen on the long road to the sea."
)
ONE_SEGMENT = {"max_text_tokens_per_segment": 180, "seed": 1}
LONG = "[pause:0.1s]The ferry was late, so we bought coffee and watched the gulls. " * 4 + "[pause:9s]"


def joined(chunks):
    return np.concatenate([chunk.audio for chunk in chunks])


@pytest.fixture
def paced(tts, monkeypatch):
    """The engine steps only while someone waits for it, so that nothing finishes by being quick."""
    scheduler = tts.engine.scheduler
    step = scheduler.step

    def step_on_demand():
        def needed(request):
            return request.cancelled or any(count > len(request._final.tokens) for count in request._wanted.copy())

        if any(needed(group.request) for group in [*scheduler.running, *scheduler.waiting.copy()]):
            step()
        else:
            time.sleep(0.001)

    monkeypatch.setattr(scheduler, "step", step_on_demand)
    return lambda: tts.engine.pages[0] < tts.engine.pages[1]


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (FORTY_WORDS, {}),
        (FORTY_WORDS, {"num_beams": 1}),
        (FORTY_WORDS, {"speed": 1.3}),
        ("Good night, all.", {"speed": 0.25}),
        (FORTY_WORDS, {"speed": 4}),
        (LONG, {}),
        (LONG, {"exact": True}),
        ("No.", {}),
    ],
    ids=lambda value: str(value)[:20],
)
def test_the_chunks_join_to_the_unstreamed_speech(tts, text, options):
    chunks = list(tts.stream(text, "baritone", **options, **ONE_SEGMENT))
    infer_options = {name: value for name, value in options.items() if name != "exact"}
    whole = tts.infer(text, "baritone", **infer_options, **ONE_SEGMENT)
    assert error(joined(chunks), whole.audio) < 1e-3
    assert [segment for chunk in chunks for segment in chunk.segments] == whole.segments
    assert {chunk.seed for chunk in chunks} == {1} and all(len(chunk.audio) for chunk in chunks)
    assert chunks[0].duration < 0.6 / min(1, options.get("speed", 1))
    if "exact" in options:
        assert sum(chunk.audio.any() for chunk in chunks) == 4


@pytest.mark.parametrize("beams", [1, 3])
def test_sound_starts_before_decoding_ends_and_closing_frees_its_pages(tts, paced, beams):
    with tts.stream(FORTY_WORDS, num_beams=beams, **ONE_SEGMENT) as stream:
        assert not paced()
        assert 0.1 < next(stream).duration < 0.3
        [group] = tts.engine.scheduler.running
        assert group.launched < 60
    eventually(lambda: not paced())
    assert list(stream) == []


def test_a_dropped_stream_frees_its_pages(tts, paced):
    gc.disable()
    try:
        for count, _ in enumerate(tts.stream(LONG)):
            if count == 2:
                assert len(tts.engine.scheduler.running) == 3
                break
        eventually(lambda: not paced())
    finally:
        gc.enable()


def test_another_thread_may_close_a_stream_that_waits(tts, monkeypatch):
    scheduler = tts.engine.scheduler
    step = scheduler.step

    def step_once_cancelled():
        if scheduler.waiting[0].request.cancelled:
            step()
        else:
            time.sleep(0.001)

    monkeypatch.setattr(scheduler, "step", step_once_cancelled)
    silent = queue.SimpleQueue()
    for text, waits in ((FORTY_WORDS, lambda: scheduler.waiting), (iter(silent.get, None), lambda: True)):
        with ThreadPoolExecutor(1) as pool, tts.stream(text) as stream:
            chunks = pool.submit(list, stream)
            eventually(waits)
        assert chunks.result() == []
    silent.put(None)


def test_sound_starts_while_text_is_still_arriving(tts):
    words = queue.SimpleQueue()
    stream = tts.stream(iter(words.get, None), seed=0)
    for word in ("Dr", ". Lee paid $1", "2.50", ".", " 🎉 [pause", ":1s] "):
        words.put(word)
    chunks = [next(stream)]
    while not chunks[-1].segments:
        chunks.append(next(stream))
    words.put("Then she left")
    words.put(None)
    first, second = (segment for chunk in [*chunks, *stream] for segment in chunk.segments)
    assert [first.text, second.text] == [*tts.preview("Dr. Lee paid $12.50."), "Then she left"]
    assert second.start - first.end == pytest.approx(1)


@pytest.mark.parametrize("kind", [ConnectionError, queue.Empty, InputError])
def test_an_error_in_the_text_comes_after_what_went_before(tts, kind):
    def failing():
        yield "Hello there. "
        if kind is InputError:
            yield "Now [pause:lost] go. Never. "
        raise kind("lost")

    heard = []
    with pytest.raises(kind, match="lost"):
        for chunk in tts.stream(failing()):
            heard += chunk.segments
    assert [segment.text for segment in heard] == ["Hello there."]


@given(st.lists(st.sampled_from(["Mr", ".", " ", "a" * 150, "。", "”", "\n", "!", "1", ",", "[pause: 1s]"])), st.data())
def test_sentences_lose_nothing_however_they_arrive(atoms, data):
    text = "".join(atoms)
    cuts = sorted(data.draw(st.lists(st.integers(0, len(text)))))
    found = list(sentences.sentences(text[a:b] for a, b in zip([0, *cuts], [*cuts, len(text)], strict=True)))
    assert found == list(sentences.sentences([text])) == list(sentences.sentences(text))
    assert "".join(found) == text and all(len(part) <= sentences.LONGEST for part in found)
    assert all(part.count("[") == part.count("]") for part in found)


@pytest.mark.parametrize(
    "text",
    [
        "On Mar. 6 Capt. Kirk left.",
        "See [Ready? Go](https://example.com/a) now.",
        "Shopping\n\nBuy milk.",
        "Is 1 < 2? Yes.",
    ],
)
def test_arriving_text_is_read_as_whole_text_is(tts, text):
    plan = tts.sentence_planner(tts.resolve_options({}))
    parts = [segment.text for sentence in sentences.sentences(text) for segment in plan(sentence).segments]
    assert [" ".join(parts)] == tts.preview(text)
    assert len(parts) == (2 if text[-4:] in ("ilk.", "Yes.") else 1)


def test_an_async_iterator_keeps_its_own_task_and_timeout(tts):
    async def words():
        async with asyncio.timeout(None) as limit:
            yield "Hello there. "
            limit.reschedule(0)
            await asyncio.Event().wait()

    async def listen():
        async for chunk in tts.astream(words()):
            heard.extend(chunk.segments)

    heard = []
    with pytest.raises(TimeoutError):
        asyncio.run(listen())
    assert len(heard) == 1


@pytest.mark.filterwarnings("ignore:.*was cut off")
@pytest.mark.parametrize(("runaway", "exact", "retries"), [(1, True, [1, 0]), (1, False, [0, 0]), (2, False, [0, 1])])
def test_whether_a_runaway_is_retried_does_not_depend_on_how_soon_it_ends(tts, monkeypatch, runaway, exact, retries):
    """Here every segment is decoded at once. The first is still heard as it would be from a slow engine."""
    asked = []

    def babble(decode, sampling):
        asked.append(sampling)
        return replace(decode(sampling), finish_reason="length" if len(asked) == runaway else "stop")

    intercept(monkeypatch, tts, babble)
    chunks = tts.stream("Right you are, then. [pause:0.1s] Go on.", seed=0, exact=exact)
    assert [segment.retries for chunk in chunks for segment in chunk.segments] == retries


def test_bad_input_is_refused_before_the_first_chunk(tts):
    for text, options, cause in [
        ("🎉", {}, "nothing to speak"),
        (b"Hi.", {}, "must be a str"),
        ("Hi.", {"duration": 2}, "cannot honour duration"),
        ("Hi.", {"exact": 1}, "exact"),
        (["Hi."], {"topk": 2}, "top_k"),
    ]:
        with pytest.raises(InputError, match=cause):
            tts.stream(text, **options)
    for parts, cause in [([], "nothing to speak"), (["🎉. ", " "], "nothing to speak"), ([None], "not NoneType")]:
        with pytest.raises(InputError, match=cause):
            list(tts.stream(parts))


def test_a_stream_works_without_the_engine():
    tts = IndexTTS("nano", accel=False, device="cpu")
    assert error(joined(tts.stream("Good night, all.", seed=0)), tts.infer("Good night, all.", seed=0).audio) < 1e-3


@pytest.mark.parametrize("beams", [1, 3])
def test_closing_stops_transformers_too(beams):
    tts = IndexTTS("nano", accel=False, device="cpu")
    steps = []
    stream = tts.stream(FORTY_WORDS, num_beams=beams)
    tts.family.gpt.engine.model.register_forward_hook(lambda *_: steps.append(stream.close()))
    assert list(stream) == [] and len(steps) == 1


def test_the_async_form_gives_the_same_chunks_and_leaves_the_loop_free(tts):
    async def words():
        for word in ("Good ", "night. ", "Sleep ", "well."):
            await asyncio.sleep(0)
            yield word

    async def collect(text):
        return [chunk async for chunk in tts.astream(text, seed=0)]

    async def both():
        return await asyncio.gather(collect(words()), collect("Good night."))

    arriving, whole = asyncio.run(both())
    assert np.array_equal(joined(arriving), joined(tts.stream(["Good night. Sleep well."], seed=0)))
    assert np.array_equal(joined(whole), joined(tts.stream("Good night.", seed=0)))


def test_cancelling_a_task_frees_its_pages_and_threads(tts, paced):
    async def words():
        yield FORTY_WORDS + " "
        await asyncio.Event().wait()

    async def listen(heard):
        async for _ in tts.astream(words()):
            heard.set()
            await asyncio.Event().wait()

    async def main():
        heard = asyncio.Event()
        task = asyncio.create_task(listen(heard))
        await heard.wait()
        assert paced()
        task.cancel()

    def started():  # the CPU kernels' helpers belong to the process
        return [t for t in set(threading.enumerate()) - before if not t.name.startswith("ttsaccel-cpu")]

    before = set(threading.enumerate())
    asyncio.run(main())
    eventually(lambda: not paced() and not started())
