"""Runs the `weft` program that the variable WEFT names, each test in a directory of its own."""

import json
import os
import subprocess
import tempfile
import unittest
from collections.abc import Sequence
from pathlib import Path
from typing import Any

WEFT = os.environ["WEFT"]
DATA = Path(__file__).resolve().parent / "data"


class ProgramTest(unittest.TestCase):
    maxDiff = None

    def setUp(self) -> None:
        directory = tempfile.TemporaryDirectory()
        self.addCleanup(directory.cleanup)
        self.directory = Path(directory.name)

    def execute(
        self, command: Sequence[str | Path], status: int = 0, **environment: str
    ) -> subprocess.CompletedProcess[str]:
        """Output that is not UTF-8 fails the test."""
        result = subprocess.run(
            command,
            cwd=self.directory,
            env=os.environ | environment,
            capture_output=True,
            encoding="utf-8",
            timeout=120,
            check=False,
        )
        self.assertEqual(result.returncode, status, f"{command}\n{result.stdout}\n{result.stderr}")
        return result

    def weft(
        self, *arguments: str | Path, status: int = 0, **environment: str
    ) -> subprocess.CompletedProcess[str]:
        return self.execute([WEFT, *arguments], status, **environment)

    def weft_json(self, *arguments: str | Path, status: int = 0, **environment: str) -> Any:
        return json.loads(self.weft(*arguments, "--json", status=status, **environment).stdout)
