"""Fine-tuning by transformers and PEFT, as nntui's defaults for a published model would do it."""

import dataclasses
import json
import pathlib
import subprocess
import warnings

import peft
import torch
import transformers

STEPS = 5
WEIGHT_DECAY = 0.01
CLIP_NORM = 1.0

transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()
warnings.filterwarnings("ignore", message="fan_in_fan_out")


@dataclasses.dataclass(frozen=True)
class Recipe:
    batch: int
    context: int
    lr: float
    rank: int = 0

    def flags(self) -> list[str]:
        """Those that make nntui take the steps of fine_tune()."""
        settings = {
            "batch-size": self.batch,
            "context": self.context,
            "lr": self.lr,
            "lora": self.rank,
            "steps": STEPS,
            "schedule": "constant",
            "warmup": 0,
            "dropout-scale": 0,
            "val-split": 0,
            "shuffle": "no",
            "precision": "fp32",
        }
        return [f"--{name}={value}" for name, value in settings.items()]

    def batches(self, ids: list[int], count: int = STEPS) -> torch.Tensor:
        """(count, batch, context + 1): each row's last token is the next row's first."""
        rows = torch.tensor(ids).unfold(0, self.context + 1, self.context)
        return rows[: count * self.batch].reshape(count, self.batch, -1)


def load(name: str | pathlib.Path) -> torch.nn.Module:
    """In fp32 and without dropout. A tensor that is missing or left over is an error."""
    model, report = transformers.AutoModelForCausalLM.from_pretrained(
        name, dtype=torch.float32, output_loading_info=True
    )
    if report["missing_keys"] or report["mismatched_keys"]:
        raise ValueError(f"{name}: {report}")
    return model.eval()


def add_adapters(model: torch.nn.Module, rank: int) -> torch.nn.Module:
    config = peft.LoraConfig(r=rank, lora_alpha=2 * rank, target_modules="all-linear")
    return peft.get_peft_model(model, config).eval()


def make_optimizer(model: torch.nn.Module, lr: float) -> torch.optim.Optimizer:
    trained = [each for each in model.parameters() if each.requires_grad]
    groups = [
        {"params": [each for each in trained if each.dim() > 1], "weight_decay": WEIGHT_DECAY},
        {"params": [each for each in trained if each.dim() <= 1], "weight_decay": 0},
    ]
    return torch.optim.AdamW(groups, lr, fused=True)


def logits_of(model: torch.nn.Module, inputs: torch.Tensor) -> torch.Tensor:
    return model(input_ids=inputs, use_cache=False).logits


def take_step(
    model: torch.nn.Module, optimizer: torch.optim.Optimizer, rows: torch.Tensor
) -> float:
    optimizer.zero_grad()
    loss = torch.nn.functional.cross_entropy(
        logits_of(model, rows[:, :-1]).flatten(0, 1), rows[:, 1:].flatten()
    )
    loss.backward()
    torch.nn.utils.clip_grad_norm_(model.parameters(), CLIP_NORM)
    optimizer.step()
    return loss.item()


def fine_tune(model: torch.nn.Module, recipe: Recipe, ids: list[int]) -> list[float]:
    optimizer = make_optimizer(model, recipe.lr)
    return [take_step(model, optimizer, rows) for rows in recipe.batches(ids)]


def write_bible(path: pathlib.Path, verses: str) -> pathlib.Path:
    path.write_bytes(
        subprocess.run(["bible", "-f", verses], capture_output=True, check=True).stdout
    )
    return path


def events_in(output: str, kind: str) -> list[dict]:
    events = [json.loads(line) for line in output.splitlines()]
    return [event for event in events if event["event"] == kind]
