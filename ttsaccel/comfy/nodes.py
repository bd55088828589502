"""The nodes. Saved workflows hold their names, their inputs' names and their widgets' order, so those must stay.

This module imports none of our dependencies, so that a missing one is an error on the canvas, with its remedy.
"""

from pathlib import Path
from typing import Any

import folder_paths
import torch
from comfy import model_management
from comfy_execution.graph import ExecutionBlocker

from ttsaccel.comfy import requirements
from ttsaccel.errors import InputError
from ttsaccel.options import EMOTIONS, QUALITIES, SPECS, Options, soften_emotion
from ttsaccel.util import checks

MODEL = "TTSACCEL_MODEL"  # a `ManagedModel`
EMOTION = "TTSACCEL_EMOTION"  # keywords of `infer`
MODELS_FOLDER = "indextts"
NAMED_MODELS = ("2.5", "2", "1.5", "nano")
PRECISIONS = ("auto", "float32", "float16", "bfloat16", "int8")
LANGUAGES = ("auto", "en", "zh", "ja", "es", "ar")
CAPTIONS = ("off", "srt", "vtt")

Input = tuple[Any, dict[str, Any]]  # its type or its choices, and its widget's settings
Inputs = dict[str, dict[str, Input]]

folder_paths.add_model_folder_path(MODELS_FOLDER, str(Path(folder_paths.models_dir, MODELS_FOLDER)))


def models() -> dict[str, str]:
    """From each choice of the loader to the model that it stands for. Folders come first."""
    found: dict[str, str] = {}
    for root in folder_paths.get_folder_paths(MODELS_FOLDER):
        for config in sorted(Path(root).glob("*/config.yaml")):
            found.setdefault(config.parent.name, str(config.parent.absolute()))
    for name in NAMED_MODELS:
        found.setdefault(name, name)
    return found


def choice(values: Any, tooltip: str, **widget: Any) -> Input:
    return list(values), {"tooltip": tooltip, **widget}


def number(keyword: str) -> Input:
    """A widget with a speech option's range, default and help."""
    spec = SPECS[keyword]
    default = getattr(Options, keyword)
    return "FLOAT", {"default": default, "min": spec.low, "max": spec.high, "step": 0.05, "tooltip": spec.help}


def text_box(tooltip: str) -> Input:
    return "STRING", {"multiline": True, "tooltip": tooltip}


class Node:
    CATEGORY = "audio/ttsaccel"
    FUNCTION = "run"


class LoadModel(Node):
    DESCRIPTION = "Chooses an IndexTTS model. It loads when it first speaks, and unloads when ComfyUI needs the memory."
    RETURN_TYPES = (MODEL,)
    RETURN_NAMES = ("model",)

    @classmethod
    def INPUT_TYPES(cls) -> Inputs:
        required = {
            "model": choice(models(), "A folder in models/indextts, a version to download, or the built-in nano."),
            "device": choice(("auto", "cpu"), "auto is ComfyUI's device, or the CPU on a Mac."),
            "precision": choice(PRECISIONS, "auto is half precision on a GPU, and int8 on a CPU."),
        }
        return {"required": required}

    def run(self, model: str, device: str, precision: str) -> tuple[Any]:
        requirements.check()
        from ttsaccel.comfy.memory import ManagedModel

        known = models()
        checks.one_of("model", model, list(known))
        chosen_device = model_management.get_torch_device()
        if device == "cpu" or chosen_device.type == "mps":  # as in `pick_device`
            chosen_device = torch.device("cpu")
        return (ManagedModel(known[model], chosen_device, precision),)


class EmotionNode(Node):
    RETURN_TYPES = (EMOTION,)
    RETURN_NAMES = ("emotion",)


class EmotionFromAudio(EmotionNode):
    DESCRIPTION = "The emotion of a clip, for IndexTTS 2 and 2.5."

    @classmethod
    def INPUT_TYPES(cls) -> Inputs:
        return {"required": {"audio": ("AUDIO", {}), "weight": number("emo_alpha")}}

    def run(self, audio: Any, weight: float) -> tuple[dict[str, Any]]:
        return ({"emo_audio_prompt": audio, "emo_alpha": weight},)


class EmotionFromVector(EmotionNode):
    DESCRIPTION = "A mix of eight emotions, for IndexTTS 2 and 2.5. It is toned down to a sum of at most 0.8."

    @classmethod
    def INPUT_TYPES(cls) -> Inputs:
        slider = ("FLOAT", {"default": 0.0, "min": 0.0, "max": 1.0, "step": 0.05})
        return {"required": dict.fromkeys(EMOTIONS, slider)}

    def run(self, **weights: float) -> tuple[dict[str, Any]]:
        return ({"emo_vector": soften_emotion(weights[name] for name in EMOTIONS)},)


class EmotionFromText(EmotionNode):
    DESCRIPTION = "An emotion from its description, for IndexTTS 2 and 2.5."

    @classmethod
    def INPUT_TYPES(cls) -> Inputs:
        return {"required": {"description": text_box("Such as: close to tears."), "weight": number("emo_alpha")}}

    def run(self, description: str, weight: float) -> tuple[dict[str, Any]]:
        if not description.strip():
            raise InputError("The emotion's description is empty.")
        return ({"emo_text": description, "emo_alpha": weight},)


class SpeakingNode(Node):
    RETURN_TYPES = ("AUDIO", "STRING")
    RETURN_NAMES = ("audio", "captions")

    @staticmethod
    def inputs(own: dict[str, Input], captions: str) -> Inputs:
        required = {
            "model": (MODEL, {}),
            **own,
            "seed": ("INT", {"default": 0, "min": 0, "max": 2**32 - 1, "control_after_generate": True}),
            "quality": choice(QUALITIES, SPECS["quality"].help),
            "language": choice(LANGUAGES, "auto detects it."),
            "captions": choice(CAPTIONS, "The format of the captions output.", default=captions),
        }
        optional: dict[str, Input] = {
            "voice": ("AUDIO", {"tooltip": "A few seconds of the voice to clone. Without it, a built-in voice."}),
            "emotion": (EMOTION, {"tooltip": "Without it, the emotion is the voice's own."}),
        }
        return {"required": required, "optional": optional}

    @staticmethod
    def speak(
        function: Any,
        text: str,
        model: Any,
        language: str,
        captions: str,
        voice: Any = None,
        emotion: dict[str, Any] | None = None,
        **options: Any,
    ) -> tuple[Any, Any]:
        """Call a function of `speaking`. The widgets that are left in `options` have our keywords' names."""
        options |= emotion or {}
        if language != "auto":
            options["lang"] = language
        if captions != "off":
            return function(model.tts(), text, voice, captions, options)
        audio, _ = function(model.tts(), text, voice, None, options)
        return audio, ExecutionBlocker("Captions are off. Set captions to srt or vtt on the node that speaks.")


class Speak(SpeakingNode):
    DESCRIPTION = "Speaks a text of any length."

    @classmethod
    def INPUT_TYPES(cls) -> Inputs:
        return cls.inputs({"text": text_box("What to say."), "speed": number("speed")}, captions="off")

    def run(self, text: str, **inputs: Any) -> tuple[Any, Any]:
        from ttsaccel.comfy.speaking import speak_text

        return self.speak(speak_text, text, **inputs)


class SpeakSubtitles(SpeakingNode):
    DESCRIPTION = "Speaks subtitles onto one track, with each line fitted to its cue."

    @classmethod
    def INPUT_TYPES(cls) -> Inputs:
        own = {
            "subtitles": text_box("The text of an SRT, VTT or ASS file."),
            "max_speed": number("max_speed"),
            "use_gaps": ("BOOLEAN", {"default": False, "tooltip": "Let a line run into the silence after its cue."}),
        }
        return cls.inputs(own, captions="srt")

    def run(self, subtitles: str, **inputs: Any) -> tuple[Any, Any]:
        from ttsaccel.comfy.speaking import speak_subtitles

        return self.speak(speak_subtitles, subtitles, **inputs)


TITLES = {
    LoadModel: "Load IndexTTS",
    Speak: "Speak",
    SpeakSubtitles: "Speak Subtitles",
    EmotionFromAudio: "Emotion from Audio",
    EmotionFromVector: "Emotion from Vector",
    EmotionFromText: "Emotion from Text",
}
NODE_CLASS_MAPPINGS = {f"TTSAccel{node.__name__}": node for node in TITLES}
NODE_DISPLAY_NAME_MAPPINGS = {name: f"{TITLES[node]} (ttsaccel)" for name, node in NODE_CLASS_MAPPINGS.items()}
