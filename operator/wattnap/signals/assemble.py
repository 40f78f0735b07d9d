"""Makes pieces that do not overlap out of a file's points, and names what is missing."""

import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from statistics import median_low

from wattnap.api.base.fields import duration_text
from wattnap.api.base.status import timestamp
from wattnap.core.energy.signal import Piece
from wattnap.signals.contents import FileError, Request, Series, SeriesPoint, shown

_STEADY_INTERVALS = 3
_NAMED_GAPS = 5


def when(time: float) -> str:
    """Format a time in UTC for a message, or return "ever" if it is infinite."""
    return timestamp(time, "seconds") or "ever"


def assemble(versions: Sequence[Series], request: Request) -> list[Piece]:
    """Merge the versions of a series into pieces that do not overlap.

    Each period takes the wanted resolution, else the finest, else the first of the versions.
    """
    layers: defaultdict[tuple[float, int], list[Piece]] = defaultdict(list)
    for rank, series in enumerate(versions):
        for piece in _pieces(series, request):
            layers[piece[1] - piece[0], rank].append(piece)
    steps, wanted = sorted({step for step, _ in layers}), request.resolution_seconds
    if wanted and steps and wanted not in steps:
        raise FileError(
            f"has no values of {duration_text(wanted)}, only of "
            f"{', '.join(map(duration_text, steps[:5]))}; change {request.option('resolution')}"
        )
    if len(versions) == 1:
        if len(steps) > 1:
            listed = ", ".join(map(duration_text, steps[:5]))
            request.notes.append(f"its values last for different times: {listed}")
        return sorted(piece for layer in layers.values() for piece in layer)
    result: list[Piece] = []
    taken, passed = [], []
    for step, rank in sorted(layers, key=lambda key: (key[0] != wanted, key)):
        before, name = len(result), f"{duration_text(step)} values of {shown(versions[rank].title)}"
        result = overlay(result, layers[step, rank])
        if len(result) > before:
            taken.append(f"{len(result) - before:,} {name}")
        if len(result) - before < len(layers[step, rank]):
            passed.append(name)
    if passed:
        option, rule = ("resolution", "finest") if len(steps) > 1 else ("column", "first")
        rule = "wanted resolution" if wanted and len(steps) > 1 else rule
        request.notes.append(
            f"some periods have several values, so the {rule} is taken: {' and '.join(taken)}, "
            f"in place of the {' and '.join(passed)}; {request.option(option)} chooses another"
        )
    return result


def overlay(top: Sequence[Piece], below: Sequence[Piece]) -> list[Piece]:
    """Return all of `top`, with its gaps filled from `below`. Both must be in order."""
    ends = [end for _, end, _ in top]
    result = list(top)
    for start, end, value in below:
        index = bisect_right(ends, start)
        while start < end:
            covered_from, covered_to, _ = top[index] if index < len(top) else (end, end, 0)
            if start < covered_from:
                result.append((start, min(covered_from, end), value))
            start, index = covered_to, index + 1
    return sorted(result)


def gaps(pieces: Sequence[Piece]) -> Iterator[str]:
    """Yield a note for each of the first gaps between the pieces, and a count of the rest."""
    holes = [(end, start) for (_, end, _), (start, _, _) in pairwise(pieces) if end < start]
    for start, end in holes[:_NAMED_GAPS]:
        yield f"gap: no value from {when(start)} to {when(end)} ({duration_text(end - start)})"
    if len(holes) > _NAMED_GAPS:
        yield f"and {len(holes) - _NAMED_GAPS:,} more gaps"


def _pieces(series: Series, request: Request) -> Iterator[Piece]:
    points = _distinct(series.points(), request)
    lengths = _lengths(points, series.step_seconds, request)
    last, last_end = None, -math.inf
    for point, length in zip(points, lengths, strict=True):
        if point.value is None:
            continue
        end = point.end or point.start + length
        if math.isnan(end):
            raise FileError(
                f"{point.place}: one value alone does not tell how long it lasts; "
                f"set {request.option('resolution')}"
            )
        if end <= point.start:
            raise FileError(f"{point.place}: does not end after it starts")
        if last and point.start < last_end:
            raise FileError(f"{point.place}: overlaps {last.place} at {when(point.start)}")
        yield point.start, end, point.value
        last, last_end = point, end
    empty = [point for point in points if point.value is None]
    if last and empty and not series.subject:
        request.notes.append(f"no value in {len(empty):,} of the rows, first at {empty[0].place}")


def _distinct(points: Sequence[SeriesPoint], request: Request) -> list[SeriesPoint]:
    result: list[SeriesPoint] = []
    repeats = []
    for point in sorted(points, key=lambda point: (point.start, point.value is None)):
        if not result or point.start != result[-1].start:
            result.append(point)
        elif point.value is not None:
            last = result[-1]
            if point[2:] != last[2:]:
                raise FileError(
                    f"{point.place}: overlaps {last.place}: {when(point.start)} is given twice, "
                    f"as {last.value:g} and as {point.value:g}"
                )
            repeats.append(f"{point.place} repeats {last.place}")
    if repeats:
        request.notes.append(f"{repeats[0]}; {len(repeats):,} such duplicates are left out")
    return result


def _lengths(points: Sequence[SeriesPoint], step: float | None, request: Request) -> list[float]:
    """How long each point lasts if it has no end: until the next, unless rows are missing.

    A file may change its resolution, so the usual interval is the latest that was steady.
    """
    intervals = [b.start - a.start for a, b in pairwise(points)]
    if step or not intervals:
        lone = step or request.resolution_seconds or math.nan
        return [lone] * len(points)
    stretches = [(interval, len(list(same))) for interval, same in groupby(intervals)]
    least = min(intervals)
    regular = least >= 60 and all(interval % least == 0 for interval in intervals)
    steady = (interval for interval, count in stretches if count >= _STEADY_INTERVALS)
    usual = next(steady, least if regular else median_low(intervals))
    lengths = []
    for interval, count in stretches:
        usual = interval if count >= _STEADY_INTERVALS else usual
        # The margin admits a day of 25 hours, and a logger's jitter.
        lengths += [interval if interval < 1.5 * usual else usual] * count
    return [*lengths, min(usual, lengths[-1]) if regular else usual]
