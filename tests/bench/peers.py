"""Each library in a process of its own, asked in turn."""

import json
import os
import subprocess
import sys
from pathlib import Path

SYMTENET = Path(os.environ.get("SYMTENET", ".venv-symtenet")) / "bin/python"
PEERS = ["symmray", "tenpy"] + ["symtenet"] * SYMTENET.exists()
BEFORE = os.environ.get("BEFORE")  # another checkout, to compare with


class Libraries:
    def __init__(self):
        self.processes = {}
        self.changes = {}  # for each cell, our time over that of BEFORE

    def ask(self, name, cell, threads):
        if cell.variant == "first":
            self.close(name)
        if name not in self.processes:
            python = SYMTENET if name == "symtenet" else sys.executable
            adapter = "tenet" if name.endswith("tenet") else name
            path = {"PYTHONPATH": BEFORE} if name == "old tenet" else {}
            self.processes[name] = subprocess.Popen(
                [python, Path(__file__).with_name("worker.py"), adapter],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
                env=os.environ | path,
            )
        process = self.processes[name]
        print(json.dumps([cell, threads]), file=process.stdin, flush=True)
        return json.loads(process.stdout.readline())

    def time(self, name, cell):
        """Seconds: tenet at its defaults, a peer at its better setting."""
        is_ours = name in ("tenet", "old tenet")
        settings = [None] if is_ours or cell.variant == "jit" else [1, None]
        times = [self.ask(name, cell, threads) for threads in settings]
        return times[0] and min(times)

    def compare(self, cell, names=("tenet", "numpy", *PEERS)):
        if cell.variant == "jit":
            names = [name for name in names if name.endswith("tenet")]
        names = [*names, "old tenet"] if BEFORE else names
        # Two rounds, so that a slow spell of the machine hits nobody alone.
        rounds = range(1 if cell.size > 2000 else 2)
        times = [[self.time(name, cell) for name in names] for _ in rounds]
        found = {name: min(x) for name, *x in zip(names, *times) if x[0]}
        if before := found.pop("old tenet", None):
            self.changes[cell] = found["tenet"] / before
        return found

    def close(self, *names):
        for name in names:
            if process := self.processes.pop(name, None):
                process.communicate()
