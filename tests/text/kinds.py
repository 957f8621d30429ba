"""Makes tokenizers of each kind with the `tokenizers` library, and notes the ids that it gives.

Run by itself, this writes the small ones in files/, which `make test` reads.
"""

import dataclasses
import json
import pathlib
import random

import texts
import tokenizers
import transformers
from tokenizers import AddedToken, Regex, normalizers, pre_tokenizers, processors
from tokenizers.pre_tokenizers import ByteLevel, Digits, Split

WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|DIGITS"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
CHATML_TOKENS = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
CHATML = r"""
{%- if messages[0].role == 'system' %}
    {{- '<|im_start|>system\n' ~ messages[0].content ~ '<|im_end|>\n' }}
{%- else %}
    {{- '<|im_start|>system\nYou\'re "small".<|im_end|>\n' }}
{%- endif %}
{%- for turn in messages[(messages[0].role == 'system') | int :] %}
    {{- '<|im_start|>' ~ turn.role ~ '\n' ~ turn.content ~ '<|im_end|>\n' }}
{%- endfor %}
{{- '<|im_start|>assistant\n' if add_generation_prompt }}"""
LLAMA_TOKENS = ["<|begin_of_text|>", "<|end_of_text|>", "<|start_header_id|>"]
LLAMA_TOKENS += ["<|end_header_id|>", "<|eot_id|>"]
LLAMA = r"""
{{- bos_token }}
{%- set date_string = "1 Feb 2003" %}
{%- set lacks_system = messages[0].role != 'system' %}
{%- for turn in [{'role': 'system', 'content': ''}] * (lacks_system | int) + messages %}
    {{- '<|start_header_id|>' ~ turn.role ~ '<|end_header_id|>\n\n' }}
    {{- "Cutting Knowledge Date: May 2002\n" ~ "Today Date: " ~ date_string ~ "\n\n" if loop.first }}
    {{- turn.content | trim ~ '<|eot_id|>' }}
{%- endfor %}
{{- '<|start_header_id|>assistant<|end_header_id|>\n\n' if add_generation_prompt }}"""


@dataclasses.dataclass
class Kind:
    steps: list[pre_tokenizers.PreTokenizer]
    special: list[str]
    config: dict[str, object]
    added: list[AddedToken] = dataclasses.field(default_factory=list)
    model: dict[str, object] = dataclasses.field(default_factory=dict)
    uses_nfc: bool = False
    lacks: str = ""  # bytes, as the file spells them
    has_pairs: bool = True  # for its merges
    template_file: str = ""


def by_words(digits: str) -> list[pre_tokenizers.PreTokenizer]:
    return [
        Split(Regex(WORDS.replace("DIGITS", digits)), "isolated"),
        ByteLevel(add_prefix_space=False, use_regex=False),
    ]


def odd_tokens() -> list[AddedToken]:
    return [
        AddedToken("<left>", lstrip=True, normalized=False),
        AddedToken("<right>", rstrip=True, normalized=False),
        AddedToken("the", single_word=True, normalized=False),
        AddedToken("<left> in", normalized=False),
        AddedToken("caf\u00e9 ", normalized=True),
        AddedToken("ft> and", normalized=True),
    ]


KINDS = {
    "gpt2": Kind([ByteLevel(add_prefix_space=False)], ["<|endoftext|>"], {}, has_pairs=False),
    "smollm2": Kind(
        [Digits(individual_digits=True), ByteLevel(add_prefix_space=False)],
        CHATML_TOKENS,
        {"eos_token": "<|im_end|>", "chat_template": CHATML},
        lacks="ĄĆĈ¤Ø",
        has_pairs=False,
    ),
    "llama3": Kind(
        by_words(r"\p{N}{1,3}"),
        LLAMA_TOKENS,
        {"bos_token": "<|begin_of_text|>", "eos_token": "<|eot_id|>"},
        model={"ignore_merges": True},
        template_file=LLAMA,
    ),
    "qwen2": Kind(
        by_words(r"\p{N}"),
        CHATML_TOKENS,
        {"chat_template": [{"name": "default", "template": CHATML}]},
        uses_nfc=True,
    ),
    "odd-tokens": Kind(
        [Digits(individual_digits=False), ByteLevel(add_prefix_space=True)],
        ["<|endoftext|>"],
        {},
        added=odd_tokens(),
        model={"unk_token": "?", "fuse_unk": True},
        uses_nfc=True,
        lacks="ä¸Ð",
    ),
    "odd-splits": Kind(
        [
            Split(".", "merged_with_previous"),
            Split(Regex(r"\p{Lu}"), "merged_with_next"),
            Split(Regex(r"[^\S\n]"), "contiguous"),
            Split(Regex(r"[^\t]+"), "removed", invert=True),
            Split(Regex(r"(?=(\d{3})+(?!\d))"), "isolated"),
            ByteLevel(add_prefix_space=False, use_regex=False),
        ],
        ["<|endoftext|>"],
        {},
    ),
}


def train_model(kind: Kind, size: int) -> dict[str, object]:
    """Its merges run across the ends of words, so that a wrong split shows in the ids."""
    generator = random.Random(1)
    learner = tokenizers.Tokenizer(tokenizers.models.BPE())
    learner.pre_tokenizer = ByteLevel(add_prefix_space=False, use_regex=False)
    learner.train_from_iterator(
        (texts.draw_text(generator, [], 4) for _ in range(20 * size)),
        tokenizers.trainers.BpeTrainer(
            vocab_size=size, initial_alphabet=ByteLevel.alphabet(), show_progress=False
        ),
    )
    model = json.loads(learner.to_str())["model"]
    tokens = [token for token in model["vocab"] if not set(token) & set(kind.lacks)]
    merges = [pair for pair in model["merges"] if not set("".join(pair)) & set(kind.lacks)]
    if kind.model.get("ignore_merges"):
        del merges[::3]
    model["vocab"] = {token: number for number, token in enumerate(tokens)}
    return model | {"merges": merges} | kind.model


def write_json(path: pathlib.Path, value: object) -> None:
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    path.write_text(text + "\n", encoding="utf-8")


def make(kind: Kind, size: int, folder: pathlib.Path) -> None:
    tokenizer = tokenizers.Tokenizer.from_str(json.dumps({"model": train_model(kind, size)}))
    if kind.uses_nfc:
        tokenizer.normalizer = normalizers.NFC()
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(kind.steps)
    tokenizer.decoder = tokenizers.decoders.ByteLevel()
    tokenizer.add_special_tokens(kind.special)
    tokenizer.add_tokens(kind.added)
    if start := kind.config.get("bos_token"):
        template = processors.TemplateProcessing(
            f"{start} $A", special_tokens=[(start, tokenizer.token_to_id(start))]
        )
        tokenizer.post_processor = processors.Sequence([processors.ByteLevel(), template])

    document = json.loads(tokenizer.to_str())
    if not kind.has_pairs:
        document["model"]["merges"] = [" ".join(pair) for pair in document["model"]["merges"]]
    folder.mkdir(parents=True, exist_ok=True)
    write_json(folder / "tokenizer.json", document)
    if kind.config:
        write_json(folder / "tokenizer_config.json", kind.config)
    if kind.template_file:
        (folder / "chat_template.jinja").write_text(kind.template_file)


def expect_chats(folder: pathlib.Path, count: int, most_words: int) -> list[dict[str, object]]:
    if not (folder / "tokenizer_config.json").exists():
        return []
    tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(folder)
    generator = random.Random(3)
    cases = []
    for _ in range(count if tokenizer.chat_template else 0):
        messages = texts.draw_chat(generator, most_words)
        awaits_answer = messages[-1]["role"] == "user"
        ids = tokenizer.apply_chat_template(
            messages, add_generation_prompt=awaits_answer, return_dict=False
        )
        cases.append({"messages": messages, "awaits_answer": awaits_answer, "ids": ids})
    return cases


def expect(folder: pathlib.Path, count: int, most_words: int) -> dict[str, list]:
    """Writes expected.json beside a tokenizer, for test_expected.c."""
    tokenizer = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    added = [token.content for token in tokenizer.get_added_tokens_decoder().values()]
    generator = random.Random(2)
    drawn = [texts.draw_text(generator, added, most_words) for _ in range(count)]
    drawn += ["", " ".join(texts.WORDS), "1".join(dict.fromkeys(texts.GAPS))]
    drawn += [" \u3000" + "  ".join(added) + "é".join(added) + "cafe\u0301 \n"]
    encodings = tokenizer.encode_batch(drawn, add_special_tokens=False)
    expected = {
        "texts": [{"text": text, "ids": found.ids} for text, found in zip(drawn, encodings)],
        "chats": expect_chats(folder, count // 3, most_words // 3),
    }
    write_json(folder / "expected.json", expected)
    return expected


if __name__ == "__main__":
    for name, each in KINDS.items():
        place = pathlib.Path(__file__).parent / "files" / name
        make(each, 400, place)
        expect(place, 12, 9)
