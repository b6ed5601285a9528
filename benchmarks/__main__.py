"""Run the benchmarks in turn, each in a process of its own: python -m benchmarks [NAME…]"""

import argparse
import os
import pkgutil
import subprocess
import sys
import time

import benchmarks

HELPERS = {"__main__", "crowd", "stage", "timing"}
ONLY_BY_NAME = {
    "scale": "needs 35 GB of disk",
    "soak": "takes half an hour",
    "retrieval": "needs a data set; see its --help",
}


def run(name):
    print(f"\n== {name}", flush=True)
    began = time.perf_counter()
    status = subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=False).returncode
    verdict, seconds = "FAILED" if status else "passed", time.perf_counter() - began
    print(f"== {name} {verdict} in {seconds:.0f} s, at a load of {os.getloadavg()[0]:.1f}")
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
