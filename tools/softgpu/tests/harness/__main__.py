"""Runs the tests of every test_*.py in this folder, which register themselves when they are imported."""
import importlib
import sys
from pathlib import Path

import runner

for path in sorted(Path(__file__).parent.glob("test_*.py")):
    importlib.import_module(path.stem)
sys.exit(runner.main(sys.argv[1:]))
