"""Time ctrbench beside its peers on synthetic rows, and print a Markdown table."""

import argparse
import sys
from pathlib import Path

from platformdirs import user_cache_path

from benchmarks import commands, training
from benchmarks.bench import Bench
from benchmarks.table import HEAD, NOTES
from ctrbench.runs import machine

MAIN = [training.small, training.paper, training.ffm, commands.prepare]
GRID = [training.fields, training.dims, training.depths, training.optimizers, training.models]
OTHERS = [
    *(training.logloss, training.threads, training.vocabulary, training.bf16, training.gpu),
    *(commands.whole, commands.startup, commands.sweep, commands.compare, commands.predict),
    *(commands.scale, commands.memory),
]
SETS = {"main": MAIN, "grid": GRID, "all": [*MAIN, *GRID, *OTHERS]}
WORKLOADS = {workload.__name__: workload for workload in [*SETS["all"], commands.fullsize]}


def parser() -> argparse.ArgumentParser:
    listed = {name: workload.__doc__ for name, workload in WORKLOADS.items()}
    listed |= {name: ", ".join(w.__name__ for w in SETS[name]) for name in ("main", "grid")}
    listed["all"] = "all but fullsize"
    parser = argparse.ArgumentParser(
        "scripts/benchmark",
        description=__doc__,
        epilog="workloads:\n" + "\n".join(f"  {name:<12}{what}" for name, what in listed.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help="by default, main")
    paths = {
        "--fuxictr": "a checkout of FuxiCTR",
        "--fuxictr-python": "a Python that has FuxiCTR's requirements; by default this one",
        "--libffm": "the folder of ffm-train and ffm-predict",
        "--xlearn": "the folder of xlearn_train and xlearn_predict",
        "--work": "where generated inputs are kept between calls; by default the user's cache",
    }
    for option, meaning in paths.items():
        parser.add_argument(option, type=absolute, metavar="PATH", help=meaning)
    parser.set_defaults(fuxictr_python=sys.executable, work=user_cache_path("ctrbench-benchmark"))
    numbers = {
        "--rows": (1_000_000, "the size that all inputs are scaled from"),
        "--rounds": (3, "the most rounds of a line, in each of which every side runs once"),
        "--seconds": (100, "start no round that would take a line past this time"),
    }
    for option, (default, meaning) in numbers.items():
        parser.add_argument(option, type=int, default=default, help=f"{meaning} ({default:,})")
    return parser


def absolute(path: str) -> Path:
    return Path(path).absolute()  # not resolved: a virtual environment's Python is a link


def main() -> int:
    options = vars(parser().parse_args())
    names = options.pop("workloads") or ["main"]
    if unknown := set(names) - {*SETS, *WORKLOADS}:
        parser().error(f"no workload is called {', '.join(sorted(unknown))}; see --help")
    for peer in ("fuxictr", "libffm", "xlearn"):
        if options[peer] and not options[peer].is_dir():
            parser().error(f"--{peer} {options[peer]} is not a folder")
    bench = Bench(**options)
    print(
        "{cpu}, {cores} cores, {memory_gb} GB;".format_map(machine.hardware()),
        "torch {torch}.".format_map(machine.versions()),
        f"Measured here: matrix products at {bench.rates['flops'] / 1e9:.0f} GFLOP/s,",
        f"memory at {bench.rates['bytes'] / 1e9:.0f} GB/s. All rows are synthetic.\n\n{HEAD}",
        flush=True,
    )
    for workload in dict.fromkeys(w for name in names for w in SETS.get(name) or [WORKLOADS[name]]):
        workload(bench)
    print(f"\n{NOTES}")
    return int(bench.failed)


if __name__ == "__main__":
    sys.exit(main())
