"""Checks published models against transformers and PEFT: greedy text, five steps of fine-tuning with
and without LoRA, and what is exported afterwards. Also checks the export of a trained tiny-gpt."""

import argparse
import dataclasses
import os
import pathlib
import subprocess
import sys
import tempfile

import peft
import reference
import safetensors.torch
import torch
import transformers

MODELS = ["hf:distilbert/distilgpt2", "hf:HuggingFaceTB/SmolLM2-135M-Instruct", "tiny-gpt"]
LOSS_TOLERANCE = 1e-4
LOGIT_TOLERANCE = 1e-4  # of the largest logit
RANK = 8
WHOLE_LR = 3e-5
ADAPTERS_LR = 1e-3


@dataclasses.dataclass
class Comparison:
    arguments: argparse.Namespace
    model: str
    folder: pathlib.Path
    text: pathlib.Path
    failures: int = 0

    @property
    def source(self) -> str:
        return self.model.removeprefix("hf:")

    def nntui(self, *words: str | pathlib.Path) -> str:
        environment = {**os.environ, "XDG_STATE_HOME": str(self.folder / "state")}
        command = [self.arguments.nntui, *words]
        result = subprocess.run(
            command, capture_output=True, text=True, env=environment, check=False
        )
        if result.returncode != 0:
            sys.exit(f"nntui {' '.join(map(str, words))} failed: {result.stderr}")
        return result.stdout

    def train(self, run: pathlib.Path, *flags: str) -> list[float]:
        words = [self.model, self.text, "--run-dir", run, "--device", self.arguments.device]
        output = self.nntui("train", *words, "--json", *flags)
        return [event["loss"] for event in reference.events_in(output, "step")]

    def export(self, run: pathlib.Path, *flags: str) -> pathlib.Path:
        output = run.with_name(f"{run.name}{''.join(flags)}-export")
        self.nntui("export", run, "--format", "hf", "--output", output, *flags)
        return output

    def report(self, subject: str, holds: bool, detail: str) -> None:
        self.failures += not holds
        print(f"  {'ok' if holds else 'FAILED':7}{subject:44}{detail}", flush=True)

    def check_losses(self, subject: str, ours: list[float], theirs: list[float]) -> None:
        error = max(abs(a - b) for a, b in zip(ours, theirs, strict=True))
        detail = f"{error:.1e}, in losses from {theirs[0]:.4f} to {theirs[-1]:.4f}"
        self.report(subject, error <= LOSS_TOLERANCE, detail)

    def check_logits(self, subject: str, ours: torch.Tensor, theirs: torch.Tensor) -> None:
        error = ((ours - theirs).abs().max() / theirs.abs().max()).item()
        self.report(subject, error <= LOGIT_TOLERANCE, f"{error:.1e} of the largest")

    def check_greedy(
        self, subject: str, ours: str | pathlib.Path, theirs: str | pathlib.Path
    ) -> None:
        prompt, count = self.arguments.prompt, self.arguments.tokens
        tokenizer = transformers.AutoTokenizer.from_pretrained(theirs)
        inputs = tokenizer(prompt, return_tensors="pt")
        output = reference.load(theirs).generate(**inputs, max_new_tokens=count, do_sample=False)
        written = output[0, inputs["input_ids"].shape[1] :].tolist()
        written = written[:-1] if written[-1] == tokenizer.eos_token_id else written
        wanted = tokenizer.decode(written, clean_up_tokenization_spaces=False)
        flags = ["--temperature=0", f"--tokens={count}", f"--device={self.arguments.device}"]
        output = self.nntui("generate", ours, "--prompt", prompt, "--json", *flags)
        found = "".join(event["text"] for event in reference.events_in(output, "token"))
        detail = repr(found) if found == wanted else f"{found!r}, not {wanted!r}"
        self.report(subject, found == wanted and len(written) > 0, detail)

    def ids_by(self, source: str | pathlib.Path) -> list[int]:
        """By tokenizer.json as it is. AutoTokenizer may put GPT-2's own splitting in its place."""
        tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(source)
        return tokenizer(self.text.read_text(), add_special_tokens=False)["input_ids"]

    def recipe(self, lr: float, rank: int = 0) -> reference.Recipe:
        return reference.Recipe(self.arguments.batch, self.arguments.context, lr, rank)

    @torch.no_grad()
    def logits(self, model: torch.nn.Module, ids: list[int]) -> torch.Tensor:
        return reference.logits_of(model, torch.tensor([ids[: self.arguments.context]]))


def check_whole(comparison: Comparison, ids: list[int]) -> None:
    recipe = comparison.recipe(WHOLE_LR)
    run, saved = comparison.folder / "whole", comparison.folder / "saved.safetensors"
    ours = comparison.train(run, *recipe.flags(), f"--save-weights={saved}")
    model = reference.load(comparison.source)
    comparison.check_losses("five steps", ours, reference.fine_tune(model, recipe, ids))
    wanted = comparison.logits(model, ids)

    model.load_state_dict(safetensors.torch.load_file(saved), strict=True)
    comparison.check_logits("logits of --save-weights", comparison.logits(model, ids), wanted)
    exported = comparison.export(run)
    found = comparison.logits(reference.load(exported), ids)
    comparison.check_logits("logits of the export", found, wanted)
    comparison.report("ids by the export's tokenizer", comparison.ids_by(exported) == ids, "")


def check_adapted(comparison: Comparison, ids: list[int]) -> None:
    """PEFT starts from nntui's random adapters, which a step at a rate of 0 leaves as they are."""
    recipe = comparison.recipe(ADAPTERS_LR, RANK)
    start, run = comparison.folder / "start", comparison.folder / "adapted"
    comparison.train(start, *recipe.flags(), "--steps=1", "--lr=0")
    ours = comparison.train(run, *recipe.flags())
    model = reference.add_adapters(reference.load(comparison.source), RANK)
    first = peft.load_peft_weights(str(comparison.export(start, "--adapter")))
    is_alike = set(first) == set(peft.get_peft_model_state_dict(model))
    comparison.report("adapters on the layers of all-linear", is_alike, f"{len(first)} tensors")
    peft.set_peft_model_state_dict(model, first)
    comparison.check_losses("five steps with LoRA", ours, reference.fine_tune(model, recipe, ids))
    wanted = comparison.logits(model, ids)

    merged = comparison.export(run)
    found = comparison.logits(reference.load(merged), ids)
    comparison.check_logits("logits of the merged export", found, wanted)
    model = peft.PeftModel.from_pretrained(
        reference.load(comparison.source), comparison.export(run, "--adapter")
    )
    comparison.check_logits("logits of the adapter", comparison.logits(model, ids), wanted)
    comparison.check_greedy("greedy text of the run", run, merged)


def check_published(comparison: Comparison) -> None:
    comparison.check_greedy("greedy text", comparison.model, comparison.source)
    ids = comparison.ids_by(comparison.source)
    check_whole(comparison, ids)
    check_adapted(comparison, ids)


def check_built_in(comparison: Comparison) -> None:
    """From the export, transformers must take the steps that nntui takes from the run's weights."""
    recipe = comparison.recipe(WHOLE_LR)
    run, saved = comparison.folder / "run", comparison.folder / "saved.safetensors"
    comparison.train(run, "--steps=60", "--val-split=0", f"--save-weights={saved}")
    exported = comparison.export(run)
    ids = comparison.ids_by(exported)
    ours = [int(word) for word in comparison.nntui("tokenize", exported, comparison.text).split()]
    is_bytes = ids == ours == list(comparison.text.read_bytes())
    comparison.report("ids by the export's tokenizer", is_bytes, "")
    comparison.check_greedy("greedy text of the run", run, exported)

    recipe = dataclasses.replace(recipe, context=64)
    flags = [*recipe.flags(), "--beta2=0.999", f"--weight-decay={reference.WEIGHT_DECAY}"]
    ours = comparison.train(comparison.folder / "further", *flags, f"--weights={saved}")
    theirs = reference.fine_tune(reference.load(exported), recipe, ids)
    comparison.check_losses("five steps from the export", ours, theirs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=MODELS, help="hf:OWNER/NAME, or a folder")
    parser.add_argument("--nntui", default="build/nntui")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--batch", type=int, default=4)
    parser.add_argument("--context", type=int, default=128)
    parser.add_argument("--text", type=pathlib.Path, help="to train on; by default Genesis")
    parser.add_argument("--prompt", default="In the beginning")
    parser.add_argument("--tokens", type=int, default=40, help="of greedy text")
    arguments = parser.parse_args()

    failures = 0
    for model in arguments.models:
        print(model, flush=True)
        with tempfile.TemporaryDirectory() as scratch:
            folder = pathlib.Path(scratch)
            text = arguments.text or reference.write_bible(folder / "genesis.txt", "gen1:1-50:26")
            comparison = Comparison(arguments, model, folder, text)
            (check_built_in if model == "tiny-gpt" else check_published)(comparison)
            failures += comparison.failures
    sys.exit(f"{failures} checks failed" if failures else 0)


if __name__ == "__main__":
    main()
