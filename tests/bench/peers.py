"""Each library in a process of its own, asked in turn."""

import json
import os
import subprocess
import sys
from pathlib import Path

SYMTENET = Path(os.environ.get("SYMTENET", ".venv-symtenet")) / "bin/python"
PEERS = ["symmray", "tenpy"] + ["symtenet"] * SYMTENET.exists()


class Libraries:
    def __init__(self):
        self.processes = {}

    def ask(self, name, cell, threads):
        if cell.variant == "first":
            self.close(name)
        if name not in self.processes:
            python, adapter = (
                (SYMTENET, "tenet")
                if name == "symtenet"
                else (sys.executable, name)
            )
            self.processes[name] = subprocess.Popen(
                [python, Path(__file__).with_name("worker.py"), adapter],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
            )
        process = self.processes[name]
        print(json.dumps([cell, threads]), file=process.stdin, flush=True)
        return json.loads(process.stdout.readline())

    def time(self, name, cell):
        """Seconds: tenet at its defaults, a peer at its better setting."""
        settings = (
            [None] if name == "tenet" or cell.variant == "jit" else [1, None]
        )
        times = [self.ask(name, cell, threads) for threads in settings]
        return times[0] and min(times)

    def compare(self, cell, names=("tenet", "numpy", *PEERS)):
        if cell.variant == "jit":
            names = [name for name in names if name.endswith("tenet")]
        # Two rounds, so that a slow spell of the machine hits nobody alone.
        rounds = range(1 if cell.size > 2000 else 2)
        times = [[self.time(name, cell) for name in names] for _ in rounds]
        return {name: min(x) for name, *x in zip(names, *times) if x[0]}

    def close(self, *names):
        for name in names:
            if process := self.processes.pop(name, None):
                process.communicate()
