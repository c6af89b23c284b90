"""Measures one row of benchmarks/gpu.py, and adds it to a folder of results."""

import argparse
import json
import os
import traceback
from dataclasses import replace
from pathlib import Path

from benchmarks import table
from benchmarks.__main__ import describe_machine
from benchmarks.harness import Row, measure, seconds_for


def measure_with_working_peers(row: Row) -> table.Saved:
    working, failures = [], []
    for peer in row.peers:
        try:
            seconds_for(peer.run, gpu=row.gpu)
            working.append(peer)
        except Exception as error:
            traceback.print_exc()
            reason = str(error).strip().partition("\n")[0][:200]
            failures.append(f"{peer.name} failed ({type(error).__name__}: {reason})")
    return measure(replace(row, peers=working)) | describe_machine(row.gpu) | {"failures": failures}


def save(measured: table.Saved, title: str, folder: Path) -> None:
    """Keep the form of benchmarks/timings, so that the file can be copied there."""
    path = folder / "gpu.json"
    earlier = json.loads(path.read_text())["rows"] if path.exists() else []
    rows = list({row["work"]: row for row in [*earlier, measured]}.values())
    suite = {"title": title, "rows": rows}
    path.write_text(json.dumps(suite))
    (folder / "report.md").write_text(f"{table.page([suite])}\n", encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("row")
    parser.add_argument("results", type=Path)
    parser.add_argument("--rehearse", action="store_true")
    args = parser.parse_args()
    os.environ["SURESCORE_GPU_KERNELS"] = "triton"  # A fallback must not be timed in their name.
    if args.rehearse:  # Triton reads this on import.
        os.environ.update(TRITON_INTERPRET="1", SURESCORE_TRITON_ON_CPU="1")
    from benchmarks import gpu

    row = gpu.ROWS[args.row]()
    if args.rehearse:
        row = replace(row, repeats=1, calls=1, gpu=False)
    measured = measure_with_working_peers(row)
    failures = measured["failures"]
    if args.rehearse:  # The interpreter's times mean nothing, so none is shown or kept.
        ran = ", ".join(["surescore", *(peer["name"] for peer in measured["peers"])])
        print(f"Rehearsed {args.row} with {ran}.", *failures, sep="\n")
    else:
        print(table.line(measured), *failures, sep="\n")
        save(measured, gpu.TITLE, args.results)


if __name__ == "__main__":
    main()
