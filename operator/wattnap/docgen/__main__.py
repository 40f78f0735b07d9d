"""`python -m wattnap.docgen DIRECTORY` writes the generated reference pages there."""

import sys
from pathlib import Path

from wattnap.docgen.pages import generate

for name, text in generate().items():
    (Path(sys.argv[1]) / name).write_text(text, "utf-8")
