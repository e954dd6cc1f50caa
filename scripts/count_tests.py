"""Prints how many tests passed and failed, and why others were skipped, from JUnit reports."""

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
        cases = [case for report in folder.glob("*.xml")
                 for case in ElementTree.parse(report).iter("testcase")]
        counts = Counter(map(outcome, cases))
        print(f"{folder.name}: {counts['passed']} passed, {counts['failed']} failed, "
              f"{counts['skipped']} skipped")
        reasons = Counter(skip.get("message") for case in cases for skip in case.iter("skipped"))
        for reason, count in reasons.most_common():
            print(f"  {count} skipped: {reason}")


if __name__ == "__main__":
    main()
