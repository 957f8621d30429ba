"""Writes files/: tiny random models of each family, as Hugging Face folders.

Each has an expected.safetensors with what transformers and PEFT make of files/text.txt: five losses
and the first sample's logits before and after them, without adapters and with them.
"""

import dataclasses
import json
import pathlib
import shutil
from collections.abc import Callable

import peft
import reference
import safetensors.torch
import tokenizers
import torch
import transformers

FILES = pathlib.Path(__file__).parent / "files"
TEXT = (FILES / "text.txt").read_text()
RECIPE = reference.Recipe(batch=3, context=12, lr=1e-2)
RANK = 2
TOKENS = 48
VOCABULARY = 53  # a model often has rows to spare
SPECIAL_TOKENS = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
DEVIATION = 0.3

COMMON = {"vocab_size": VOCABULARY, "bos_token_id": 0, "eos_token_id": 0}
GPT2 = {**COMMON, "n_embd": 12, "n_head": 2, "n_layer": 2, "n_positions": 32}
LLAMA = {
    **COMMON,
    "hidden_size": 16,
    "intermediate_size": 20,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 64,
}


def edit_config(folder: pathlib.Path, edit: Callable[[dict], None]) -> None:
    config = json.loads((folder / "config.json").read_text())
    edit(config)
    (folder / "config.json").write_text(json.dumps(config, indent=2) + "\n")


def as_the_first_gpt2(folder: pathlib.Path) -> None:
    """Its names lack the trunk's, and each block has its causal mask."""
    path = folder / "model.safetensors"
    tensors = {
        name.removeprefix("transformer."): tensor.clone()
        for name, tensor in safetensors.torch.load_file(path).items()
    }
    size = GPT2["n_positions"]
    for block in range(GPT2["n_layer"]):
        tensors[f"h.{block}.attn.bias"] = torch.ones(1, 1, size, size, dtype=torch.bool).tril()
        tensors[f"h.{block}.attn.masked_bias"] = torch.tensor(-1e4)
    safetensors.torch.save_file(tensors, path, {"format": "pt"})


def as_transformers_4(folder: pathlib.Path) -> None:
    def edit(config: dict) -> None:
        rope = config.pop("rope_parameters")
        config["rope_theta"] = rope.pop("rope_theta")
        config["rope_scaling"] = None if rope["rope_type"] == "default" else rope
        config["torch_dtype"] = config.pop("dtype")
        config.pop("layer_types", None)

    edit_config(folder, edit)


@dataclasses.dataclass(frozen=True)
class Case:
    name: str
    config: transformers.PreTrainedConfig
    dtype: torch.dtype
    shard_size: str = "1GB"
    restyle: Callable[[pathlib.Path], None] | None = None


LLAMA3_ROPE = {
    "rope_type": "llama3",
    "rope_theta": 50.0,
    "factor": 4.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 32,
}

CASES = [
    Case("gpt2", transformers.GPT2Config(**GPT2), torch.float32, restyle=as_the_first_gpt2),
    Case(
        "gpt2-untied",
        transformers.GPT2Config(
            **{**GPT2, "n_layer": 1},
            n_inner=10,
            activation_function="gelu",
            layer_norm_epsilon=1e-2,
            scale_attn_weights=False,
            tie_word_embeddings=False,
        ),
        torch.float64,
    ),
    Case(
        "llama",
        transformers.LlamaConfig(
            **LLAMA,
            head_dim=8,
            rope_parameters=LLAMA3_ROPE,
            rms_norm_eps=1e-2,
            tie_word_embeddings=True,
            pad_token_id=TOKENS // 2,
        ),
        torch.bfloat16,
        shard_size="8KB",
        restyle=as_transformers_4,
    ),
    Case(
        "llama-biased",
        transformers.LlamaConfig(
            **{**LLAMA, "num_hidden_layers": 1},
            rope_parameters={"rope_type": "linear", "rope_theta": 100.0, "factor": 2.0},
            attention_bias=True,
            mlp_bias=True,
            hidden_act="gelu_pytorch_tanh",
        ),
        torch.float32,
    ),
    Case(
        "qwen2",
        transformers.Qwen2Config(
            **LLAMA, rope_parameters={"rope_type": "default", "rope_theta": 1e3}
        ),
        torch.float16,
    ),
]


def train_tokenizer() -> tokenizers.Tokenizer:
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE())
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = tokenizers.decoders.ByteLevel()
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=TOKENS, special_tokens=SPECIAL_TOKENS, show_progress=False
    )
    tokenizer.train_from_iterator([TEXT], trainer)
    return tokenizer


def save_model(case: Case, folder: pathlib.Path) -> None:
    """Biases and norms are random too, since zeros and ones would hide one that is left out."""
    model = transformers.AutoModelForCausalLM.from_config(case.config)
    with torch.no_grad():
        for name, parameter in model.named_parameters():
            is_scale = parameter.dim() == 1 and name.endswith("weight")
            parameter.normal_(float(is_scale), DEVIATION)
    model.to(case.dtype).save_pretrained(folder, max_shard_size=case.shard_size)
    if case.restyle:
        case.restyle(folder)


def save_tokenizer(tokenizer: tokenizers.Tokenizer, folder: pathlib.Path) -> None:
    tokenizer.save(str(folder / "tokenizer.json"), pretty=False)
    config = {"tokenizer_class": "PreTrainedTokenizerFast", "eos_token": SPECIAL_TOKENS[0]}
    (folder / "tokenizer_config.json").write_text(json.dumps(config) + "\n")


def save_expected(folder: pathlib.Path, ids: list[int]) -> None:
    first_sample = RECIPE.batches(ids)[0, :1, :-1]

    def logits(model: torch.nn.Module) -> torch.Tensor:
        return reference.logits_of(model, first_sample).detach()[0]

    model = reference.load(folder)
    tensors = {"logits.before": logits(model)}
    tensors["losses.whole"] = torch.tensor(reference.fine_tune(model, RECIPE, ids))
    tensors["logits.whole"] = logits(model)

    model = reference.add_adapters(reference.load(folder), RANK)
    for name, tensor in peft.get_peft_model_state_dict(model).items():
        if "lora_A" in name:
            tensors[name.removeprefix("base_model.model.")] = tensor.clone()
    tensors["losses.adapted"] = torch.tensor(reference.fine_tune(model, RECIPE, ids))
    tensors["logits.adapted"] = logits(model)
    flags = dataclasses.replace(RECIPE, rank=RANK).flags()
    safetensors.torch.save_file(
        tensors, folder / "expected.safetensors", {"flags": " ".join(flags)}
    )


def main() -> None:
    tokenizer = train_tokenizer()
    for case in CASES:
        torch.manual_seed(0)
        folder = FILES / case.name
        shutil.rmtree(folder, ignore_errors=True)
        save_model(case, folder)
        save_tokenizer(tokenizer, folder)
        save_expected(folder, tokenizer.encode(TEXT).ids)


if __name__ == "__main__":
    main()
