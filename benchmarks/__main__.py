"""Runs scenarios, and prints a Markdown table."""

import argparse
import os
import platform
import shutil
import sys
import tempfile
from pathlib import Path

from benchmarks import scenarios
from benchmarks.bench import TRANSCRIPTS, Bench, WrongAnswer
from benchmarks.keeping import keeping
from benchmarks.picker import picker
from benchmarks.scenarios import Row
from benchmarks.usage import usage

SCENARIOS = scenarios.SCENARIOS | {"picker": picker, "usage": usage, "keeping": keeping}


def main() -> int:
    arguments = _arguments()
    if not shutil.which("rg"):
        sys.exit("ripgrep is missing, and is one of the yardsticks. Install it, for example: apt install ripgrep")
    bench = Bench(arguments.data.resolve(), arguments.scale, arguments.runs, arguments.real, tuple(arguments.terms))
    print(f"Python {platform.python_version()} on {platform.system()} {platform.machine()}, {os.cpu_count()} cores\n")
    print("| What | sessionferry | Against | Ratio | Target | | Load |\n|---|---:|---|---:|---:|---|---:|", flush=True)
    has_missed = False
    for name in arguments.scenarios or SCENARIOS:
        try:
            for row in SCENARIOS[name](bench):
                is_met = 0 < row.value <= row.target * row.reference
                has_missed |= not is_met
                print(_line(row, is_met), flush=True)
        except WrongAnswer as error:
            sys.exit(f"Wrong answer in `{name}`. {error}")
    return int(has_missed)


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("scripts/benchmark", description="Exits with 1 unless every target is met.")
    parser.add_argument("scenarios", nargs="*", metavar="SCENARIO", help=f"{', '.join(SCENARIOS)} (default: all)")
    data = Path(tempfile.gettempdir(), "sessionferry-benchmark")
    parser.add_argument("--data", type=Path, default=data, help="where generated histories are kept; all need 30 GB")
    parser.add_argument("--scale", type=float, default=1, help="multiplies every size; the targets are set for 1")
    parser.add_argument("--runs", type=int, default=21, help="how often each quick query is timed")
    real_help = (
        "for the scenarios `real` and `usage`: a folder with .claude/projects or .codex/sessions, which are only read"
    )
    parser.add_argument("--real", type=lambda path: Path(path).resolve(), metavar="FOLDER", help=real_help)
    terms = ["deadlock", "no such file"]
    parser.add_argument("--terms", nargs=2, default=terms, metavar=("WORD", "PHRASE"), help="what is rare in those")
    arguments = parser.parse_args()
    if arguments.real and not any((arguments.real / name).is_dir() for name in TRANSCRIPTS):
        parser.error(f"{arguments.real} has neither {' nor '.join(TRANSCRIPTS)}")
    if "real" in arguments.scenarios and not arguments.real:
        parser.error("the scenario `real` needs --real FOLDER")
    for unknown in set(arguments.scenarios) - set(SCENARIOS):
        parser.error(f"there is no scenario {unknown!r}")
    return arguments


def _line(row: Row, is_met: bool) -> str:
    cells = (
        row.what,
        _amount(row.value, row.unit) if row.value else "not measured",
        f"{row.against}, {_amount(row.reference, row.unit)}",
        f"{row.value / row.reference:.3g}",
        f"≤ {row.target:g}",
        "met" if is_met else "**missed**",
        f"{os.getloadavg()[0]:.1f}",
    )
    return f"| {' | '.join(cells)} |"


def _amount(value: float, unit: str) -> str:
    if unit == "B":
        return f"{value / 1e6:,.1f} MB"
    return f"{value * 1000:.0f} ms" if value < 1 else f"{value:.2f} s"


if __name__ == "__main__":
    sys.exit(main())
