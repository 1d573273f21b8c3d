"""Kill runs and backfills at random moments: `python benchmarks/kill.py [KILLS] [SEED]`.

After each kill, no process may be left, every table must be readable with no row twice, and finishing the job
must give exactly the tables of an uninterrupted command.
"""

import random
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
sys.path.insert(0, str(Path(__file__).parents[1]))

from support.killing import Trials
from wqcast.flows.server import embedded_server


def main(kills: int = 30, seed: int = 0) -> None:
    chance = random.Random(seed)
    with tempfile.TemporaryDirectory() as root, embedded_server():
        trials = [Trials(Path(root) / kind, kind) for kind in ("run", "backfill")]
        for number in range(kills):
            trial, share, everything = trials[number % 2], chance.random(), chance.random() < 0.5
            trial.kill(share, everything)
            whom = "every process" if everything else "the command alone"
            print(f"{number + 1}: killed {whom} at {share:.0%} of a {trial.kind}; sound", flush=True)
    print(f"{kills} of {kills} kills left sound tables and the same result")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
