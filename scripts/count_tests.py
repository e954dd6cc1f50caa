"""Prints how many tests passed, failed and were skipped, from folders of JUnit reports."""

import sys
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree


def outcome(case: ElementTree.Element) -> str:
    tags = {child.tag for child in case}
    if tags & {"failure", "error"}:
        return "failed"
    return "skipped" if "skipped" in tags else "passed"


def main() -> None:
    for folder in sorted(Path(sys.argv[1]).iterdir()):
        counts = Counter(outcome(case) for report in folder.glob("*.xml")
                         for case in ElementTree.parse(report).iter("testcase"))
        print(f"{folder.name}: {counts['passed']} passed, {counts['failed']} failed, "
              f"{counts['skipped']} skipped")


if __name__ == "__main__":
    main()
