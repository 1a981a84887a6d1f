"""A plant's readings, inputs and signals in a CSV file, which PlotJuggler may have saved."""

import os
import re

from vdp_control.errors import InputError
from vdp_control.messages.leads import Lead
from vdp_control.messages.quaternions import ANGLES
from vdp_control.messages.wiring import Port
from vdp_control.problem.problem import Problem
from vdp_control.reading.tables import Header, Heading, read_rows
from vdp_control.recording.log_wiring import HELD, READINGS, Columns, LogWiring


def read_log_table(
    path: str | os.PathLike[str], problem: Problem, wiring: LogWiring, notes: list[str]
) -> Columns:
    """Read the columns that the problem has a use for, and add to `notes` what was not plain.

    A column is headed by its name, by the topic and field that the wiring gives it, or by any
    other path that ends in its name.
    """
    entries = {f"{s}.{n}": e for s in READINGS + HELD for n, e in getattr(problem, s).items()}
    names = {label: label.partition(".")[2] for label in entries}
    known = {*names.values(), *problem.outputs}
    leads: dict[str, Lead] = {}

    def choose(header: Header) -> dict[str, int]:
        found = {label: header.find(name, is_reference=False) for label, name in names.items()}
        paths = {i: _path(h) for i, h in header.values.items() if not h.is_reference}
        for section, ports in wiring.ports.items():
            for port, lead in ((p, lead) for p in ports for lead in p.leads):
                label, end = f"{section}.{lead.name}", _wired_path(port, lead)
                if found[label] is None and (i := _ending_in([end], paths, label)) is not None:
                    if lead.vector:
                        raise InputError(f"{label} is turned into another frame, which needs a bag")
                    found[label], leads[label] = i, lead
        free = {i: p for i, p in paths.items() if i not in found.values() and not leads}
        for label, name in names.items():
            ends = [(name,), (name, "data")]
            if found[label] is None and (i := _ending_in(ends, free, label)) is not None:
                found[label] = i
                notes.append(f"{path}: the column {header.values[i].name} is taken as {name}")
        columns = {label: i for label, i in found.items() if i is not None}
        if any(label.startswith("sensors.") for label in columns):
            columns = {k: i for k, i in columns.items() if not k.startswith("states.")}
        unused = (h for i, h in header.values.items() if i not in columns.values())
        if ignored := ", ".join(h.name for h in unused if h.name and not h.is_reference):
            notes.append(f"{path}: ignoring the columns {ignored:.200}")
        return columns

    angles = [label for label, entry in entries.items() if getattr(entry, "angle", False)]
    usual = [*problem.sensing.names, *problem.inputs, *problem.signals]
    t, columns = read_rows(path, choose, usual, known, angles, is_log=True)
    for label in leads.keys() & columns.keys():
        columns[label] = leads[label].scale * columns[label] + leads[label].offset
    return {"t": t, **columns}


def _parts(path: str) -> tuple[str, ...]:
    return tuple(filter(None, re.split(r"[/.\[\]~]", path)))


def _path(heading: Heading) -> tuple[str, ...]:
    """Split a heading such as /commands/data[0], whose index has been read as a unit."""
    return _parts(f"{heading.name}/{heading.unit if heading.unit.isdigit() else ''}")


def _wired_path(port: Port, lead: Lead) -> tuple[str, ...]:
    """Return PlotJuggler's name for a field: a joint comes before it, and an index after."""
    field, element = lead.field
    if port.unusable:  # its type is not installed here
        field, element = lead.wire.field, lead.wire.joint or lead.wire.index
    elif field in ANGLES:
        field = f"{lead.quaternion[0].path.rpartition('.')[0]}.{field}"
    if isinstance(element, str):
        return _parts(f"{port.topic}/{element}/{field}")
    return _parts(f"{port.topic}/{field}/{'' if element is None else element}")


def _ending_in(
    ends: list[tuple[str, ...]], paths: dict[int, tuple[str, ...]], label: str
) -> int | None:
    found = [i for i, path in paths.items() if any(path[-len(end) :] == end for end in ends)]
    if len(found) > 1:
        first, second = ("/".join(paths[i]) for i in found[:2])
        raise InputError(
            f"both {first} and {second} could be {label}; head one of them by that name alone, "
            "or give --wiring"
        )
    return found[0] if found else None
