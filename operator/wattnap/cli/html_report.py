"""The `--report` of the commands that can write a page."""

from pathlib import Path

from wattnap.cli.output import stderr
from wattnap.errors import BadInputError


def check_report(report: Path) -> None:
    """Refuse a `--report` path that does not end in .html, or whose directory is missing.

    Call it before a replay, which can take minutes. The suffix keeps a slip from replacing a log.
    """
    if report.suffix.lower() not in (".html", ".htm"):
        raise BadInputError(f"--report: {report} does not end in .html")
    if not report.parent.is_dir():
        raise BadInputError(f"--report: there is no directory {report.parent}")


def write_report(report: Path, page: str) -> None:
    """Write the page to the file, and say so on standard error."""
    try:
        report.write_text(page, encoding="utf-8", errors="replace")
    except OSError as error:
        raise BadInputError(f"--report: cannot write {report}: {error.strerror}") from error
    stderr.print(f"Wrote {report}", soft_wrap=True)
