"""nano's word error rate at default settings, on sentences that it was not trained on."""

import argparse
from pathlib import Path

from training.judge import Judge
from ttsaccel import IndexTTS

SENTENCES = (Path(__file__).parent / "sentences.txt").read_text("utf-8").splitlines()


def error_rate(tts: IndexTTS, texts: list[str], judge: Judge) -> float:
    """The two built-in voices take turns."""
    voices = [("alto", "baritone")[i % 2] for i in range(len(texts))]
    speeches = tts.infer_batch(texts, [*voices], seed=0)
    return judge.error_rate(texts, judge.hear([s.audio for s in speeches], tts.sample_rate))


def main() -> None:
    from training.corpus import phrases
    from ttsaccel.models.nano.phones import tokens_of

    parser = argparse.ArgumentParser(prog="python -m training.evaluate", description=__doc__)
    parser.add_argument("--precision", default="auto")
    tts = IndexTTS("nano", precision=parser.parse_args().precision)
    if trained := [text for text in SENTENCES if tokens_of(text.lower())[:-1] in phrases()]:
        raise SystemExit(f"These are in the training text: {trained}")
    print(f"{error_rate(tts, SENTENCES, Judge()):.2%} on {len(SENTENCES)} sentences, {tts.precision}")


if __name__ == "__main__":
    main()
