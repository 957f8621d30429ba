"""Texts and conversations to tokenize, drawn from a seed."""

import random
import unicodedata

SCRIPTS = {
    "Latin": (0x21, 0x7E),
    "accented Latin": (0xA0, 0x24F),
    "Vietnamese": (0x1E00, 0x1EFF),
    "combining marks": (0x300, 0x36F),
    "Greek": (0x370, 0x3FF),
    "polytonic Greek": (0x1F00, 0x1FFF),
    "Cyrillic": (0x400, 0x4FF),
    "Armenian": (0x531, 0x58F),
    "Hebrew": (0x591, 0x5F4),
    "Arabic": (0x600, 0x6FF),
    "Devanagari": (0x900, 0x97F),
    "Bengali": (0x980, 0x9FB),
    "Tamil": (0xB82, 0xBFA),
    "Thai": (0xE01, 0xE5B),
    "Tibetan": (0xF00, 0xFDA),
    "Georgian": (0x10A0, 0x10FF),
    "jamo": (0x1100, 0x11FF),
    "Ethiopic": (0x1200, 0x137C),
    "Khmer": (0x1780, 0x17F9),
    "punctuation": (0x2000, 0x206F),
    "numbers and signs": (0x2070, 0x24FF),
    "kana": (0x3000, 0x30FF),
    "Han": (0x4E00, 0x9FA5),
    "Hangul": (0xAC00, 0xD7A3),
    "compatibility": (0xF900, 0xFB4F),
    "full width": (0xFF01, 0xFFEE),
    "mathematics": (0x1D400, 0x1D7FF),
    "emoji": (0x1F300, 0x1F64F),
    "rare Han": (0x20000, 0x200FF),
    "controls": (0x0, 0x1F),
}
ALPHABETS = [
    [chr(code) for code in range(first, last + 1) if unicodedata.category(chr(code)) != "Cn"]
    for first, last in SCRIPTS.values()
]
WORDS = ["the", "and", "there", "The", "in", "rather", "naïve", "cafe\u0301", "он", "中文", "の"]
WORDS += ["it's", "IT'S", "we'll", "I'm", "'re", "'ſ", "don’t", "x_1", "1", "12", "1234567", "3.14"]
WORDS += ["²", "Ⅳ", "٣٤", "!", "...", "?!", "()", "\u212b", "\uac00\u11a7", "\u1100\u1161\u11a8"]
GAPS = [" "] * 12 + ["", "", "  ", "   ", "\n", "\n\n", "\r\n", "\t", " \n", "\n ", ", ", ". "]
GAPS += [".\n", "。", "\u00a0", "\u0085", "\u180e", "\u2003", "\u2028", "\u3000", "\u200b", "\x1c"]


def draw_word(generator: random.Random, alphabet: list[str], added: list[str]) -> str:
    chance = generator.random()
    if added and chance < 0.1:
        token = generator.choice(added)
        return token if chance < 0.08 else token[:-1]
    if chance < 0.6:
        return generator.choice(WORDS)
    return "".join(generator.choices(alphabet, k=generator.randint(1, 6)))


def draw_text(generator: random.Random, added: list[str], most_words: int) -> str:
    """Words of a few scripts, with the tokenizer's `added` tokens and parts of them in between."""
    alphabets = generator.sample(ALPHABETS, 3)
    parts = [generator.choice(["", "", *GAPS])]
    for _ in range(generator.randint(1, most_words)):
        parts += [draw_word(generator, generator.choice(alphabets), added), generator.choice(GAPS)]
    return "".join(parts[: generator.choice([None, -1])])


def draw_chat(generator: random.Random, most_words: int) -> list[dict[str, str]]:
    roles = ["system"] * generator.randint(0, 1) + ["user", "assistant"] * generator.randint(1, 2)
    return [
        {"role": role, "content": draw_text(generator, [], most_words)}
        for role in roles[: generator.choice([None, -1])]
    ]
