"""Where the studies run: this machine's devices, and a folder that keeps each command's result."""

import json
import os
import shlex
import subprocess
import sys
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import tricore as tc
from tricore.io import replacing

TRICORE = (sys.executable, "-P", "-m", "tricore")


class Bench:
    def __init__(self, folder: Path, repeat: int, ranks: int, is_quick: bool) -> None:
        self.folder, self.repeat, self.ranks, self.is_quick = folder.absolute(), repeat, ranks, is_quick
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise tc.TricoreError(f"Cannot make {folder}: {error.strerror}.") from None

    @cached_property
    def devices(self) -> list[str]:
        opening = [sys.executable, "-P", "-c", "import tricore; tricore.Grid(1, device='cuda')"]
        return ["cpu", "cuda"] if subprocess.run(opening, capture_output=True).returncode == 0 else ["cpu"]

    def result(self, name: str, tool: Sequence[object], app: Sequence[object], **variables: str) -> dict[str, Any]:
        """Of `tricore TOOL --json -- APP`. It is kept as NAME.json, so that a study that was stopped goes on."""
        words, file = [*map(str, tool), "--json", "--", *map(str, app)], self.folder / f"{name}.json"
        asked = {"words": words, "model_watts": os.environ.get("TRICORE_MODEL_WATTS")}
        if file.exists() and (kept := json.loads(file.read_text()))["asked"] == asked:
            print(f"{name}: kept from an earlier run, in {file}", file=sys.stderr)
            return dict(kept["result"])
        print(f"{name}: tricore {shlex.join(words)}", file=sys.stderr)
        job = subprocess.run([*TRICORE, *words], cwd=self.folder, env=os.environ | variables, stdout=subprocess.PIPE)
        if job.returncode:
            sys.exit(job.returncode)
        found: dict[str, Any] = json.loads(job.stdout)
        with replacing(file) as draft:
            draft.write_text(json.dumps({"asked": asked, "result": found}, indent=1))
        return found

    def measure(
        self, name: str, sweeps: dict[str, Sequence[object]], app: Sequence[object], warmup: int = 1, **variables: str
    ) -> Any:
        """The cases take turns, so that a drift in the machine's speed favours none. The table goes to NAME.csv."""
        flags = [f"--sweep={key}={','.join(map(str, values))}" for key, values in sweeps.items()]
        tool = ["measure", "--repeat", self.repeat, "--warmup", 0 if self.is_quick else warmup, *flags]
        return self.result(name, [*tool, "--output", f"{name}.csv"], app, **variables)
