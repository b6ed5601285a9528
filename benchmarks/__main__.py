"""Run the benchmarks in turn, each in a process of its own: python -m benchmarks [NAME…]"""

import argparse
import os
import pkgutil
import subprocess
import sys
import time

import benchmarks
from benchmarks.timing import report

HELPERS = {"__main__", "stage", "timing"}
ONLY_BY_NAME = {
    "scale": "needs 25 GB of disk",
    "soak": "takes half an hour",
    "retrieval": "needs a data set; see its --help",
}


def run(name):
    began = time.perf_counter()
    status = subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=False).returncode
    seconds = time.perf_counter() - began
    report("finished", of=name, ok=status == 0, seconds=seconds, load=os.getloadavg()[0])
    return status == 0


def main():
    known = sorted({module.name for module in pkgutil.iter_modules(benchmarks.__path__)} - HELPERS)
    usual = [name for name in known if name not in ONLY_BY_NAME]
    others = "; ".join(f"{name} {why}" for name, why in ONLY_BY_NAME.items())
    parser = argparse.ArgumentParser(prog="python -m benchmarks", epilog=f"Left out: {others}.")
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"default: {', '.join(usual)}")
    names = parser.parse_args().names or usual
    if unknown := [name for name in names if name not in known]:
        parser.error(f"there is no {', '.join(unknown)}. Choose from: {', '.join(known)}")
    if failed := [name for name in names if not run(name)]:
        sys.exit(f"Failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
