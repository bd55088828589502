"""Tells a subtitle's descriptions of sounds from the asides that are spoken."""

import re

from ttsaccel.batch.readers.paragraphs import ends_sentence

ENCLOSED = re.compile(
    r"\[(?!\s*(?:voice|pause)\s*[:：])[^\[\]]{0,200}\]|【[^【】]{0,200}】"
    r"|[(（](?:[^()（）]|\([^()]{0,60}\)){0,200}[)）]|\{[^{}]{0,60}\}"
    r"|(?<!\*)\*[^*\s][^*]{0,60}\*(?!\*)|<[^<>|\s][^<>|]{0,60}>",
    re.IGNORECASE,
)
SOUND_WORD = re.compile(
    r"\b(?:laugh|chuckl|giggl|sigh|gasp|groan|grunt|moan|sob|cough|sniff|sniffl|sneez|scoff|scream|shout|yell|whisper"
    r"|mumbl|mutter|stammer|stutter|pant|inhal|exhal|snor|snort|hum|whistl|gulp|whimper|cheer|clap|knock|slam|creak"
    r"|beep|buzz|bark|growl|roar|rumbl|crash|bang|thud|click|chatter|honk|footstep|gunshot|siren|explosion)"
    r"(?:e?s|.?ing|e|ter)?\b"
    r"|\b(?:applause|music|thunder|silence|static|inaudible|indistinct(?:ly)?|unintelligible|crosstalk|cries|crying"
    r"|clears|ring(?:s|ing)|singing|speaking|softly|quietly|bleep|pause|risas?|ríe|suspira|susurra|grita|llora|tose"
    r"|aplausos|música)\b"
    r"|笑|叹|嘆|哭|咳|泣|ため息|拍手|音乐|音樂|音楽|[声聲音]\W*$",
    re.IGNORECASE,
)
PERSONAL_WORD = re.compile(r"\b(?:i|you|we|me|my|your|yo|tú|te|mi)\b|[我你私僕俺]", re.IGNORECASE)
ASIDE_OPENING = re.compile(r"(?:the|an?|and|or|but|not|no|which|who|like|including|meaning|plus|e\.g|i\.e)\b", re.I)
ACTION = re.compile(r"[a-z]{3}ing\b|[a-z] [a-z]{2,}[^\Wsui]s\W*$", re.IGNORECASE)  # tires squealing, drawer opens
LONGEST_DESCRIPTION = 6  # words


def is_sound(enclosed: str, before: str, after: str) -> bool:
    """Decide whether words in brackets or between stars describe a sound.

    Args:
        enclosed: A match of `ENCLOSED`.
        before: The speaker's words before it, with their line breaks.
        after: Those after it.

    Returns:
        False for an aside within a sentence, and for a whole sentence that is whispered or thought.
    """
    opener = enclosed[0]
    words = enclosed[1:-1].strip()
    if opener == "[":
        return True
    if PERSONAL_WORD.search(words):
        return False
    starts_line = not before.rstrip(" ").rpartition("\n")[2]
    fills_line = starts_line and after.lstrip(" ").startswith("\n")
    is_short = len(words.split()) <= LONGEST_DESCRIPTION
    has_sound_word = is_short and SOUND_WORD.search(words) is not None
    if opener in "*<{":
        return has_sound_word and (fills_line or opener != "*" or words.endswith(("s", "ing")))
    is_action = is_short and ACTION.search(words) and not ASIDE_OPENING.match(words) and not words.endswith("?")
    is_in_capitals = words.isupper() and " " in words and not before.isupper()
    if has_sound_word or is_action or is_in_capitals:
        return True
    letters = sum(map(str.isalpha, words))
    is_sentence = ends_sentence(words) and (" " in words or not words.endswith("."))
    if is_sentence or not letters or (letters == 1 and words.isascii()):
        return False
    before = before.rstrip()
    return not before or before[-1] in "-–—" or ends_sentence(before) or (fills_line and not after.strip())
