"""Any JSON with records of times and values, which is read as if it were a table.

The records are the objects or arrays in a list, or lists of equal length that stand side by side.
Each also gets the texts of the objects around it, such as an area or a unit.
"""

from collections.abc import Iterator
from dataclasses import replace

from wattnap.signals.contents import Contents, FileError, Request, shown
from wattnap.signals.documents import Field
from wattnap.signals.formats import plain_csv
from wattnap.signals.stamps import is_stamp
from wattnap.signals.table import MAX_COLUMNS, MAX_ROWS, Table
from wattnap.tables.numbers import is_number

Record = dict[str, str]
_DEEPEST = 20
_MOST_CELLS = 10_000_000


def from_json(document: Field, request: Request) -> Contents | None:
    """Read each field of numbers as a series, or return None if no record has a time."""
    wanted = (request.records or "").strip(".$")
    records: list[Record] = []
    titles: dict[str, None] = {}
    paths: dict[str, None] = {}
    for path, some in _lists(document.value, "", {}, _DEEPEST):
        paths[path] = None
        timed = request.start_column in some[0] or any(map(is_stamp, some[0].values()))
        if f"{path}.".startswith(f"{wanted}.") if wanted else timed:
            records += (record | {"list": path} for record in some)
            titles.update((title, None) for record in some for title in record)
        if (
            len(records) > MAX_ROWS
            or len(titles) > MAX_COLUMNS
            or len(records) * len(titles) > _MOST_CELLS
        ):
            raise FileError(
                f"has more than {MAX_ROWS:,} records, "
                f"{MAX_COLUMNS} fields or {_MOST_CELLS:,} values"
            )
    if wanted and not records:
        listed = ", ".join(map(shown, list(paths)[:10])) or "none"
        raise FileError(f"{request.option('records')}: {shown(wanted)} is no list; it has {listed}")
    if not records:
        return None
    names = [*titles, "list"]
    rows = [(n, [record.get(name, "") for name in names]) for n, record in enumerate(records, 1)]
    return replace(
        plain_csv.from_csv(Table(names, rows, [], ",", "record"), request), format="JSON"
    )


def _lists(
    value: object, path: str, around: Record, depth: int
) -> Iterator[tuple[str, list[Record]]]:
    """Yield the innermost lists of records, each with its path."""
    if isinstance(value, list) and depth:
        own = []
        for item in value:
            if isinstance(item, dict) and (inner := list(_lists(item, path, around, depth - 1))):
                yield from inner
            elif record := dict(_flat(item, "", depth)) if isinstance(item, dict | list) else None:
                own.append(
                    record | {key: text for key, text in around.items() if key not in record}
                )
        if own:
            yield path, own
    elif isinstance(value, dict) and depth:
        lists = {key: each for key, each in value.items() if isinstance(each, list) and each}
        if not (lists or any(isinstance(each, dict) for each in value.values())):
            return
        texts = ((key, each) for key, each in value.items() if isinstance(each, str))
        labels = ((key, each) for key, each in texts if not (is_number(each) or is_stamp(each)))
        around = dict(list((around | dict(labels)).items())[-_DEEPEST:])
        flat = {key: each for key, each in lists.items() if not isinstance(each[0], dict | list)}
        if len(flat) > 1 and len(set(map(len, flat.values()))) == 1:
            rows = [dict(zip(flat, each, strict=True)) for each in zip(*flat.values(), strict=True)]
            yield from _lists(rows, path, around, depth - 1)
        for key, each in value.items():
            if key not in flat:
                yield from _lists(each, f"{path}.{key}".lstrip("."), around, depth - 1)


def _flat(value: object, name: str, depth: int) -> Iterator[tuple[str, str]]:
    """Yield a record's values, each named by its path. Those of an array count from 1."""
    if isinstance(value, dict | list) and depth:
        for key, each in value.items() if isinstance(value, dict) else enumerate(value, 1):
            yield from _flat(each, f"{name}.{key}".lstrip("."), depth - 1)
    else:
        yield name, Field(value).text()
