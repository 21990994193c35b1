"""Run the quick-start notebook, print its finding and write its report to demo.html or the path given."""

import sys
from pathlib import Path

from execnb.shell import CaptureShell

ROOT = Path(__file__).parents[1]

shell = CaptureShell()
shell.execute(ROOT / "nbs/quick_start.ipynb", exc_stop=True)
report = shell.user_ns["report"]
path = sys.argv[1] if sys.argv[1:] else "demo.html"
report.to_html(ROOT / path)
print(f"{report.title} (simulated data)\n\n{report.answer}\n\nThe full report is in {path}.")
