"""What language models send: Markdown, HTML, SSML and tags, whole or cut by a stream."""

import random
import re
from itertools import pairwise

import pytest

from ttsaccel import InputError
from ttsaccel.text import clean, sentences, tags
from ttsaccel.text.frontend import Frontend
from ttsaccel.tts.planner import Planner
from ttsaccel.util import request_warnings

HTML = [
    ("Lock the <strong>back</strong> door.<br>Then leave.", "Lock the back door. Then leave."),
    ("One<br/>two<BR />three", "One two three"),
    ("<p>First</p><p>Second one. Third</p>", "First. Second one. Third."),
    ("<h1>Title</h1>\n<div class='a b'>Text here.</div>", "Title. Text here."),
    ("<ul>\n  <li>Milk</li>\n  <li>Eggs. Fresh</li>\n</ul>Done.", "Milk. Eggs. Fresh. Done."),
    ('See <a href="https://example.org/a?b=1&c=2" target=_blank>the guide</a>.', "See the guide."),
    ("un<em>believ</em>able, <B>so</B> <u>it is</u>", "unbelievable, so it is"),
    ("Tom &amp; Ann said &quot;hi&quot;&nbsp;&#x41;gain", 'Tom & Ann said "hi" Again'),
    (
        "<table><tr><th>Name</th><th>Age</th></tr>\n<tr>\n<td>Ann</td>\n<td>Old</td>\n</tr></table>",
        "Name, Age. Ann, Old.",
    ),
    ("Before <!-- Hidden. Really. --> after.", "Before after."),
    ("<style>p { color: red. }</style>Hi. <script>go(). x</script>Bye.", "Hi. Bye."),
    ('A <img src="cat.png" alt="sleeping cat"> here <img src="x.png">.', "A sleeping cat here ."),
    ("<!DOCTYPE html><html><body>Hello</body></html>", "Hello."),
    ("<ruby>漢<rp>(</rp><rt>かん</rt><rp>)</rp></ruby>です", "漢です"),
    ("H<sub>2</sub>O, 5 m<sup>2</sup>, 1<sup>st</sup>", "H2O, 5 m², 1st"),
    ("这是<b>重点</b>内容", "这是重点内容"),
    ("<think>Let me see. Yes</think><answer>It is. Go</answer>", "It is. Go."),
    ("A <b>bold start. It never closes", "A bold start. It never closes"),
]
SSML = [
    ('<?xml version="1.0"?>\n<speak version="1.0" xml:lang="en-US">Hello there.</speak>', "Hello there."),
    ("<speak> Hello. Come in. </speak>", "Hello. Come in."),
    ("<p><s>One</s><s>Two</s></p>", "One. Two."),
    ('I <emphasis level="strong">mean</emphasis> it.', "I mean it."),
    ('<prosody rate="slow" pitch="-2st">Slowly. Now</prosody>, go.', "Slowly. Now, go."),
    ('The <sub alias="World Wide Web">WWW</sub> grew.', "The World Wide Web grew."),
    ('Type <say-as interpret-as="characters">abc</say-as> now.', "Type a b c now."),
    ('<emotion value="sad" />Type <spell>abc</spell>.', "Type a b c."),
    ('Ring <say-as interpret-as="telephone">555-0132</say-as>.', "Ring 5 5 5, 0 1 3 2."),
    ('On <say-as interpret-as="date" format="md">Monday</say-as>.', "On Monday."),
    ('A <phoneme alphabet="ipa" ph="təˈmɑː.toʊ">tomato</phoneme>.', "A tomato."),
    ('<amazon:effect name="whispered">Hush</amazon:effect>, child.', "Hush, child."),
    ("<voice name='Ann'>Hi</voice> <mark name='x'/>there.", "Hi there."),
    ('<speak\n  version="1.1">Two <lang xml:lang="fr">mots</lang>.</speak>', "Two mots."),
]
ANGLED_WORDS = [
    ("Press <Enter> to go on.", "Press Enter to go on."),
    ("Write <your name here>.", "Write your name here."),
    ("The <title> element names a page. So is this.", "The title element names a page. So is this."),
    ("Use the <br> tag, or the <td> tag.", "Use the br tag, or the td tag."),
    ("The <think> tag ends at `</think>` there.", "The think tag ends at think there."),
    ("Use <div> for layout.", "Use div for layout."),
    ("Dear <title> <surname>, send it to <address>.", "Dear title surname, send it to address."),
    ("Press <A> to jump, or <Ctrl+C>.", "Press A to jump, or Ctrl+C."),
    ("A List<String> is <a few words> long.", "A List String is a few words long."),
    ("Write `<b>` or `</p>` there.", "Write b or p there."),
    ("Write &lt;name&gt; there.", "Write name there."),
    ("Mail <ann@example.org> or <https://example.org>.", "Mail ann@example.org or https://example.org."),
    ("<sighs> Fine. <<Hola>>", "sighs Fine. Hola"),
    ("按<回车>键，读<红楼梦>", "按回车键，读红楼梦"),
    ("A <script> tag runs. It ends at the closer.", "A script tag runs. It ends at the closer."),
    ("Open <!-- and never closed. Still here.", "Open <!-- and never closed. Still here."),
]
HEADINGS_AND_LISTS = [
    ("## Packing list\nBring warm socks.", "Packing list. Bring warm socks."),
    ("Intro\n# One #\r\n### Two?\r\ntext", "Intro. One. Two? text"),
    ("Title\n=====\nSub\n---\nText", "Title. Sub. Text"),
    ("## Stop! Read this\nThen go.", "Stop! Read this. Then go."),
    ("## 1. Tips (short) 🎉\nGo.", "1. Tips (short). Go."),
    ("###Tight\nText", "Tight. Text"),
    ("**Summary**\nAll is well.", "Summary. All is well."),
    ("## 行李清单\n带上袜子。", "行李清单. 带上袜子。"),
    ("Steps\n1. Mix\n2) Bake. Wait\n   - Cool\n3. Eat\n\nEnd", "Steps. 1. Mix. 2. Bake. Wait. Cool. 3. Eat. End"),
    ("* a\n+ b\n• c\n- [x] d\n- [ ] e", "a. b. c. d. e"),
    ("It was in\n1984. Then it ended.", "It was in 1984. Then it ended."),
    ("1984. It was cold.", "1984. It was cold."),
    ("> Quoted. It\n> wraps\n>\n> ## Inside\nOut", "Quoted. It wraps. Inside. Out"),
    ("One\n\n***\n\n~~~\n\nTwo", "One. Two"),
    ("Run\n```python\nprint it\n```\nDone", "Run. print it. Done"),
    ("Yes. - No. > Maybe", "Yes. - No. > Maybe"),
    ("**Bold. Still** bold, ~~old~~ __new__[^1].", "Bold. Still bold, old new."),
    ('[A. B](https://x.org/a_(b) "T. t"), ![a cat](cat.png), [sic](really)', "A. B, a cat, [sic](really)"),
    ("".join(f"{'  ' * depth}- x{depth}\n" for depth in range(40)), ". ".join(f"x{depth}" for depth in range(40))),
    ("- > 90% agree\n- >= 5 do not", "> 90% agree. >= 5 do not"),
    ("> We lost\n> 5 men.", "We lost 5 men."),
    ("> 1984 was cold.", "1984 was cold."),
    ("> 1. Boil", "1. Boil"),
    ("> " * 60 + "deep", "> " * 32 + "deep"),
]
TABLES = [
    ("| Item | Cost |\n|---|---|\n| Tea | Low |\n| Jam | High |", "Item, Cost. Tea, Low. Jam, High."),
    ("Prices\n| a | b |\n|:--|--:|\n| c | d |\nThat is all.", "Prices. a, b. c, d. That is all."),
    ("|a|b|\n|-|-|\n|Yes. So|d|", "a, b. Yes. So, d."),
    ("a | b\n--- | ---\nc | d", "a, b. c, d."),
    ("| a | b |\r\n| :-: | :-: |\r\n| c | d |\r\n", "a, b. c, d."),
    ("| a |\n|---|\n| b | extra |", "a. b, extra."),
    ("| | a | — | ✅ | b |", "a, b."),
    ("| **a** | `b` | [c](https://x.org) |", "a, b, c."),
    ("| Yes. | No? | one<br>two |", "Yes. No? one two."),
    ("| <行|XING2> | b |", "<行|XING2>, b."),
    ("| 名称 | 价格 |\n|---|---|\n| 茶 | 低 |", "名称, 价格. 茶, 低."),
    ("> | a | b |\n\nEnd", "a, b. End"),
]
OTHER = [
    ("2*3*4 and 5 * 6", "2×3×4 and 5×6"),
    ("Walk care-\nfully on.", "Walk carefully on."),
    ("庭に紫陽花《あじさい》が咲いた。", "庭にあじさいが咲いた。"),
    ("長い｜夏休み《なつやすみ》と人々《ひとびと》", "長いなつやすみとひとびと"),
    ("[voice:anna]Hi. [ Voice : Bob ]: Yes. [voice=cy] No.[/voice]", "Hi. Yes. No."),
    ("[vioce:anna] Hi. 【voice：bob】Yes. [voice:cy No.", "Hi. Yes. No."),
]
REASONING = [
    ("<think>\nAdd 2. [pause:soon]\n\n- So `four\n</think>\n\n# Sum\nFour.", "Sum. Four."),
    ("Well.<THINKING>One. Two.</THINKING>Yes <reasoning>No. No.</reasoning>indeed.", "Well. Yes indeed."),
    ("[THINK]Hm. Hm.[/THINK]Yes. <seed:think>Hm.</seed:think> No.", "Yes. No."),
    ("<think></think>Yes.", "Yes."),
]
CITATIONS = [
    (
        "It is closed today[2][5]. Go [1, 3] home.[4] Now [6]–[8], please. [9] Go.",
        "It is closed today. Go home. Now, please. Go.",
    ),
    ("Shut【4:0†source】 and[citation needed] barred [Source 2][doc1].[a]", "Shut and barred."),
    ("Shut[[1]](https://a.org/b) and[2](#note) barred<sup>[3]</sup> now [cite: 1, 2].", "Shut and barred now."),
    ("Shut\ue200cite\ue202turn0search1\ue201 now:contentReference[oaicite:0]{index=0}.", "Shut now."),
    ("Shut today¹ and barred.<sup>2</sup> See~\\cite{a}.", "Shut today and barred. See."),
    ("桥已关闭[1]，请绕行【2】。这种行为［3］不好。", "桥已关闭，请绕行。这种行为不好。"),
    ("```\nprint(data[1])\n```\nIt has a wide range [1].", "print(data[1]). It has a wide range."),
]
JAPANESE = [
    ("それは｜偶然《・・》でも必然《﹅﹅》でも《《運命》》でもない。", "それは偶然でも必然でも運命でもない。"),
    ("［＃３字下げ］雨はまだ［＃「まだ」に傍点］※［＃「木＋吶のつくり」、第3水準1-85-54］やむ。", "雨はまだ枘やむ。"),
    ("森※［＃「區＋鳥」、U+9DD7、12-3］外と※［＃「口＋世」、135-7］《しゃべ》る。", "森鷗外としゃべる。"),
]
CASES = REASONING + CITATIONS + JAPANESE + HTML + SSML + ANGLED_WORDS + HEADINGS_AND_LISTS + TABLES + OTHER
UNCHANGED = [
    "If a<b and c>d, then x < y > z, or 3<4.",
    "I <3 you, and it is <5 or >9.",
    "The <minute|M IH1 . N AH0 T> hand, <a|EY1>, <|zh|>.",
    "[Anna]: Hello",
    "C# is #1, #winning",
    "-5 degrees, |x| and a|b",
    "|x| is small",
    ">5 people came",
    "> 5 people came",
    "> $1,000.50 is too much",
    "> 60岁的人免费。",
    "He said [voice breaking], (pause), [pause for effect], [pulse: 5ms], (wait 5 seconds).",
    "AT&T, R&D; snake_case, C:\\Users",
    "他读了《红楼梦》。",
    "Press [1] for a[2], as shown in [3], in the year [1984]. The list is [1, 2, 3], or [0, 1].",
    "[1] Smith wrote [a] book [sic] of 5 metres² and x².",
    "文献[3]说，［注意］。",
]


class Verbatim(Frontend):
    """A front end that can say anything, and changes nothing."""

    languages = ("en",)
    longest = 180

    def prepare(self, text, lang, normalize):
        return text

    def encode(self, text, lang):
        return [0] * len(text.split())


@pytest.fixture(scope="module")
def planner():
    planner = Planner("nano")
    planner.model_config = planner.model_config._replace(text=Verbatim())
    return planner


def spoken(scripts):
    """The words and pauses of some scripts. Whitespace and the very last stop may differ between equal speech."""
    parts = []
    for script in scripts:
        for segment in script.segments:
            parts += [f"<{segment.pause:g}>" if segment.pause else "", segment.text]
        parts.append(f"<{script.final_pause:g}>" if script.final_pause else "")
    return re.sub(r"\s|\.\Z", "", "".join(parts))


def arriving(planner, parts):
    plan = planner.sentence_planner(planner.resolve_options({}))
    with request_warnings.collect([]):
        return spoken([plan(sentence) for sentence in sentences.sentences(parts)])


def whole(planner, text):
    with request_warnings.collect([]):
        return spoken([planner.script(text, planner.resolve_options({}))])


@pytest.mark.parametrize(("text", "cleaned"), CASES)
def test_markup_goes_and_words_stay(planner, text, cleaned):
    assert clean.clean(text) == cleaned
    assert arriving(planner, list(text)) == whole(planner, text)


@pytest.mark.parametrize("text", UNCHANGED)
def test_what_only_looks_like_markup_stays(text):
    assert clean.clean(text) == text


def test_any_cut_gives_the_same_speech(planner):
    rng = random.Random(0)
    # A closing tag anywhere in a whole text makes markup of its name, so the cases that only name tags stay out.
    blocks = [text for text, _ in HTML + SSML + REASONING + HEADINGS_AND_LISTS[:-2] + TABLES + OTHER]
    blocks += ['Wait<break time="1s"/> then go.', "## A [pause:2s] b\nc", "<!-- " + "Long. " * 90 + "-->Seen"]
    for _ in range(60):
        text = "\n\n".join(rng.choices(blocks, k=5))
        cuts = sorted(rng.choices(range(len(text)), k=rng.choice([1, 8, 60])))
        parts = [text[start:end] for start, end in pairwise([0, *cuts, len(text)])]
        assert list(sentences.sentences(parts)) == list(sentences.sentences([text])), text
        assert arriving(planner, parts) == whole(planner, text), text


def test_no_word_is_lost_among_stray_marks():
    rng = random.Random(0)
    marks = "< > << [ ] ( ) ]( ` ``` ~~~ * ** _ # - 1. | === <b> </b> <title> <!-- <script> & \\ : !".split()
    for _ in range(300):
        words = [f"word{letter}" for letter in "abcdefgh"]
        text = "".join(f"{''.join(rng.choices(marks, k=2))} {word}{rng.choice([' ', chr(10)])}" for word in words)
        assert re.findall(r"word\w", clean.clean(text)) == words, text


@pytest.mark.parametrize(
    ("tag", "seconds"),
    [
        ('<break time="1s"/>', 1),
        ("<break time='250ms' />", 0.25),
        ("<BREAK TIME=1.5S>", 1.5),
        ('<break time=\\"2s\\"/>', 2),
        ("<break time=“2s”/>", 2),
        ('<break strength="weak" time="3s"></break>', 3),
        ('<break strength="x-strong"/>', 1.25),
        ("<break/>", 0.5),
    ],
)
def test_a_break_is_a_pause(planner, tag, seconds):
    text = f"One {tag}two."
    assert whole(planner, text) == arriving(planner, list(text)) == f"One<{seconds:g}>two"


@pytest.mark.parametrize(
    ("tag", "seconds"),
    [
        ("[pause 1s]", 1),
        ("[pause=2s]", 2),
        ("[pause：300ms]", 0.3),
        ("[puase:1s]", 1),
        ("[paus: 1,5 s]", 1.5),
        ("[Pause for 2 seconds]", 2),
        ("[2s pause]", 2),
        ("[break:1s]", 1),
        ("【pause:1s】", 1),
        ("{pause:1s}", 1),
        ("(pause:1s)", 1),
        ("<pause:1s>", 1),
        ("[pause:1s", 1),
        ("pause:1s]", 1),
        ("[pause]", 0.5),
        ("[long pause]", 0.5),
        ("[pause 500]", 0.5),
    ],
)
def test_a_misspelt_pause_is_followed_and_named(planner, tag, seconds):
    text = f"One {tag} two."
    assert tags.split_at_pauses(text) == [("One ", seconds), (" two.", None)]
    with pytest.warns(UserWarning, match=re.escape(tag)):
        assert planner.preview(text) == ["One", "two."]


@pytest.mark.parametrize("tag", ['<break time="soon"/>', '<break time="-1s"/>', '<break time="601s"/>', "[pause 601s]"])
def test_a_pause_that_cannot_be_followed_is_refused(planner, tag):
    with pytest.raises(InputError, match=re.escape(tag)):
        planner.preview(f"One {tag} two.")


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        ("[voice:anna]Hello.", "Only a batch follows"),
        ('<prosody rate="slow">Hello.</prosody>', "<prosody> is not"),
        ('<speed ratio="1.2" />Hello.', "<speed> is not"),
        ('<say-as interpret-as="ordinal">Hello.</say-as>', "not followed for 'ordinal'"),
    ],
)
def test_what_is_not_followed_is_named(planner, text, warning):
    with pytest.warns(UserWarning, match=warning):
        assert planner.preview(text) == ["Hello."]


def test_reasoning_that_is_never_closed_or_opened(planner):
    text = "Yes. <think>They asked. So"
    with pytest.warns(UserWarning, match="<think> is never closed"):
        assert planner.preview(text) == ["Yes."]
    assert arriving(planner, list(text)) == "Yes"
    assert planner.preview("They asked. So.\n</think>\nYes.") == ["Yes."]
    with pytest.raises(InputError, match="only a language model's reasoning"):
        planner.preview("<think>Hm.</think>")


def test_sentence_ends():
    text = 'Dr. Who left at 3.5. "Go!" See [a. b] and e.g. this.\n1. Item\n\n你好。好吗？”End'
    found = [text[start:end].strip() for start, end in pairwise([0, *sentences.sentence_ends(text)])]
    assert found == ["Dr. Who left at 3.5.", '"Go!"', "See [a. b] and e.g. this.", "1. Item", "你好。", "好吗？”"]


@pytest.mark.parametrize("note", ["※［＃「口＋世」、135-7］", "※［＃「口＋世」、第3水準1-99-99］"])
def test_a_rare_character_with_no_code_is_named(planner, note):
    with pytest.warns(UserWarning, match=f"{note} is left out"):
        assert planner.preview(f"雨が{note}やむ。［＃改ページ］") == ["雨がやむ。"]
