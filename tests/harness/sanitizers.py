"""What sanitizers report in any process that a test starts, forked children included."""

import os
import subprocess
from pathlib import Path

from harness.places import build_folder


class SanitizerReports:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        for name in ("ASAN", "UBSAN", "TSAN"):
            os.environ[f"{name}_OPTIONS"] = f"log_path={folder}/report"

    def take(self) -> str:
        """All that was reported since the last call."""
        text = ""
        for report in self._folder.iterdir():
            text += report.read_text(errors="replace")
            report.unlink()
        return text

    def provoke(self, fault: str) -> str:
        """The report of a program that has this fault, built as the server was."""
        subprocess.run([build_folder() / "tests/bin/faulty", fault], check=False)
        return self.take()
