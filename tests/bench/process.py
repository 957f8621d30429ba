"""Runs one contender, and reads what it prints."""

import json
import os
import subprocess
import tempfile
import threading
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Record = dict[str, Any]
QUIET_PEERS = {"KERAS_BACKEND": "tensorflow", "TF_CPP_MIN_LOG_LEVEL": "3"}


class RunFailed(Exception):
    pass


@dataclass
class Finished:
    events: list[Record]  # each has also the time that it `arrived`
    peak_bytes: int

    def all_of(self, kind: str) -> list[Record]:
        wanted = [event for event in self.events if event.get("event") == kind]
        if not wanted:
            raise RunFailed(f"it printed no '{kind}' event")
        return wanted


def run(command: list[str], timeout: float, folder: Path | None = None) -> Finished:
    """A child's peak memory starts from its parent's size, so the caller imports nothing large."""
    with tempfile.TemporaryFile("w+") as errors:
        try:
            child = subprocess.Popen(
                command,
                stdout=subprocess.PIPE,
                stderr=errors,
                text=True,
                cwd=folder,
                env=os.environ | QUIET_PEERS,
            )
        except OSError as error:
            raise RunFailed(str(error)) from error
        deadline = threading.Timer(timeout, child.kill)
        deadline.daemon = True
        deadline.start()
        events = [
            json.loads(line) | {"arrived": time.perf_counter()}
            for line in child.stdout or ()
            if line.startswith('{"')
        ]
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
        deadline.cancel()
        if child.returncode != 0:
            errors.seek(0)
            last_words = errors.read().strip().splitlines()[-1:]
            raise RunFailed(f"exit status {child.returncode}: {''.join(last_words)}")
    return Finished(events, usage.ru_maxrss * 1024)


def run_for_event(command: list[str], kind: str, timeout: float) -> Record:
    finished = run(command, timeout)
    return finished.all_of(kind)[0] | {"peak_bytes": finished.peak_bytes}
