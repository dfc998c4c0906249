"""Prints results as Markdown."""

from collections.abc import Sequence


def table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    print()
    for row in (headings, ["---"] * len(headings), *rows):
        print(f"| {' | '.join(row)} |")
    print(flush=True)


def verdict(claim: str, met: bool) -> None:
    print(f"{'met   ' if met else 'MISSED'}  {claim}", flush=True)
