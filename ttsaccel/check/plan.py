"""What a check speaks, and how much of it."""

from dataclasses import dataclass

import torch

from ttsaccel.tts.planner import Planner

# About three seconds each, and with no numerals, which Whisper may write either way.
SENTENCES = {
    "en": [
        "Please close the window before you leave.",
        "The garden gate was left open again, and the geese got out.",
        "Would you like some tea while we wait for the train?",
    ],
    "zh": [
        "离开之前，请把窗户关好。",
        "今天天气很好，我们去公园散步吧。",
        "等火车的时候，你想喝点茶吗？",
    ],
    "ja": [
        "出かける前に窓を閉めてください。",
        "今日は天気がいいので、公園を散歩しましょう。",
        "電車を待つ間に、お茶を飲みませんか。",
    ],
    "es": [
        "Por favor, cierra la ventana antes de salir.",
        "Hoy hace buen tiempo, así que vamos al parque.",
        "¿Quieres un poco de té mientras esperamos el tren?",
    ],
    "ar": [
        "من فضلك أغلق النافذة قبل أن تغادر.",
        "الطقس جميل اليوم، فلنذهب إلى الحديقة.",
        "هل تريد بعض الشاي ونحن ننتظر القطار؟",
    ],
}
PROBE_TEXT = SENTENCES["en"][1]  # for the comparisons with float32


@dataclass(frozen=True, kw_only=True)
class CheckPlan:
    sentences: dict[str, list[str]]  # by language
    longest_seconds: float = 10  # an example that runs away is cut off here, and not tried again
    gpt_seconds: float = 4  # of codes, in each decoding that is compared
    audio_seconds: float = 2  # in the comparison of the flow model and the vocoder
    flow_steps: int = 8  # in that comparison, whose float32 side runs on the CPU


def plan_for(planner: Planner, device: torch.device) -> CheckPlan:
    """On a CPU each example of 2 or 2.5 is a matter of minutes, so there it is one sentence."""
    if device.type == "cpu" and planner.model in ("2", "2.5"):
        return CheckPlan(sentences={"en": SENTENCES["en"][:1]}, longest_seconds=4, flow_steps=4)
    return CheckPlan(sentences={lang: texts for lang, texts in SENTENCES.items() if lang in planner.languages})
