"""Runs nntui's commands, and reads what they write."""

import io
import json
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

Record = dict[str, Any]


@dataclass
class Outcome:
    seconds: float  # of the whole command, with loading and validation
    events: list[Record]

    def all_of(self, kind: str) -> list[Record]:
        return [event for event in self.events if event["event"] == kind]


@dataclass
class Program:
    path: str
    flags: list[str]  # for every training and search

    def output_of(self, *words: str | Path) -> str:
        command = [self.path, *map(str, words)]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode != 0:
            raise SystemExit(f"{' '.join(command)}: status {done.returncode}\n{done.stderr}")
        return done.stdout

    def make_run(self, run: Path, *words: str | Path) -> Outcome:
        """`words` begin with train or search."""
        started = time.monotonic()
        output = self.output_of(*words, "--json", "--run-dir", run, *self.flags)
        seconds = time.monotonic() - started
        return Outcome(seconds, [json.loads(line) for line in output.splitlines()])

    def predict(self, run: Path, rows: Path) -> pd.DataFrame:
        return pd.read_csv(io.StringIO(self.output_of("predict", run, rows)))
