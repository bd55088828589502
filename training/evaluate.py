"""nano's word error rate at default settings, on sentences that it was not trained on."""

import argparse
from pathlib import Path

from training.judge import Judge
from ttsaccel import IndexTTS

SENTENCES = (Path(__file__).parent / "sentences.txt").read_text("utf-8").splitlines()


def error_rate(tts: IndexTTS, texts: list[str], judge: Judge) -> float:
    """Speak the texts, with the two built-in voices in turn, and return the judge's word error rate."""
    voices = [("alto", "baritone")[index % 2] for index in range(len(texts))]
    speeches = tts.infer_batch(texts, [*voices], seed=0)
    heard = judge.hear([speech.audio for speech in speeches], tts.sample_rate)
    return judge.error_rate(texts, heard)


def main() -> None:
    from training.corpus import phrases
    from ttsaccel.models.nano.phones import tokens_of

    parser = argparse.ArgumentParser(prog="python -m training.evaluate", description=__doc__)
    parser.add_argument("--precision", default="auto")
    args = parser.parse_args()
    tts = IndexTTS("nano", precision=args.precision)
    trained = [text for text in SENTENCES if tokens_of(text.lower())[:-1] in phrases()]
    if trained:
        raise SystemExit(f"These are in the training text: {trained}")
    print(f"{error_rate(tts, SENTENCES, Judge()):.2%} on {len(SENTENCES)} sentences, {tts.precision}")


if __name__ == "__main__":
    main()
