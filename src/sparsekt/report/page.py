"""The report: one self-contained HTML page about a log, as a model sees it."""

from functools import cache
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from sparsekt.api.tracer import Tracer
from sparsekt.data.log import Log
from sparsekt.errors import InputError
from sparsekt.files import PathLike, check_output, write_text
from sparsekt.insights.curves import NO_GAIN
from sparsekt.insights.questions import CHECK_KEY, EASIEST, HARDEST, MIN_STUDENTS
from sparsekt.reading.cells.conditions import Conditions
from sparsekt.reading.read import LogLike, read_log
from sparsekt.report.content import report_content
from sparsekt.report.groups import groups_of
from sparsekt.report.labels import clipped
from sparsekt.report.material import question_lists
from sparsekt.report.quality import Examination, Quality
from sparsekt.report.students import ANSWERS_TO_JUDGE_STUDENT, WEAK

_OTHER_FORMATS = ".pdf", ".docx", ".xlsx", ".csv", ".png"


def write_report(
    tracer: Tracer, log: LogLike, out: PathLike, *, by: str | None = None, where: Conditions | None = None
) -> list[Path]:
    """Write a page on who needs help, on what, what they should do next, and which questions are broken.

    It is one file that works offline. It has students' ids and their results, so share it as you would the log.

    Args:
        tracer: Any model.
        log: A path, a frame or a `Log`. Quality figures use only those of its answers that the model has not seen.
        out: The file to write.
        by: A column of the log, such as a class. Each of its values then gets a page, which is named as
            `report-7A.html` is for `report.html`, and `out` lists them. An `out` that does not end in `.html` is a
            folder for them all, with the list in `index.html`.
        where: The rows to keep, as for `read_log`: `{"class": "7A"}`.

    Returns:
        The files written, `out` or the list first.

    Raises:
        InputError: If the log cannot be read or has no answers, `by` is no column or has over 500 values, or a file
            to write is one of the log's or is named as another format.

    Example:
        >>> answers = sparsekt.simulate(30, 900).answers
        >>> tracer = sparsekt.train(answers, "elo", progress=False)
        >>> answers["set"] = answers.student.str.len().map({2: "A", 3: "B"})
        >>> [path.name for path in sparsekt.write_report(tracer, answers, "report.html", by="set")]
        ['report.html', 'report-A.html', 'report-B.html']
    """
    log, out = _read(tracer, log, where), Path(out)
    if by is None:
        check_output(out, *log.source.files)
    if out.suffix.lower() in _OTHER_FORMATS:
        raise InputError(f"The report is a web page. End its name with .html, not {out.suffix}.")
    if by is not None:
        return _write_each(tracer, log, out, by)
    write_text(out, render(tracer, log))
    return [out]


def render(tracer: Tracer, log: LogLike) -> str:
    """The page that `write_report` writes, as text. Raises InputError if the log cannot be read or has no answers."""
    log = _read(tracer, log)
    return _render(tracer, log, Examination(tracer, log).judge(log.answered), {})[0]


def _read(tracer: Tracer, source: LogLike, where: Conditions | None = None) -> Log:
    if not isinstance(tracer, Tracer):
        raise InputError(f"A report needs a tracer, such as sparsekt.load({tracer!r}) gives.")
    log = tracer.read(read_log(source, like=tracer.reading, where=where))
    if not log.answered.any():
        raise InputError(f"{log.source.name} has no answers to report on.")
    return log


def _write_each(tracer: Tracer, log: Log, out: Path, by: str) -> list[Path]:
    is_page = out.suffix.lower() in (".html", ".htm")
    index, stem = (out, out.stem) if is_page else (out / "index.html", "report")
    groups, column = groups_of(log, by)
    paths = {group: index.with_name(f"{stem}-{group.slug}{index.suffix}") for group in groups}
    for path in index, *paths.values():
        check_output(path, *log.source.files)
    examination, pages = Examination(tracer, log), []
    for group, path in paths.items():
        rows = column == group.value
        page, totals = _render(tracer, log.subset(rows), examination.judge(rows), {by: [group.label]})
        write_text(path, page)
        pages.append(totals | {"file": path.name, "label": group.label})
    keys = question_lists(tracer.questions(log)).lists[CHECK_KEY] if len(log.question_ids) else []
    listing = _templates().get_template("index.html").render(pages=pages, by=by, title=pages[0]["name"], keys=keys)
    write_text(index, listing)
    return [index, *paths.values()]


def _render(tracer: Tracer, log: Log, quality: Quality, picked: dict[str, list[str]]) -> tuple[str, dict[str, object]]:
    """The page, and what a list of pages says of it. `picked` names the group whose rows these are."""
    content = report_content(tracer, log, quality)
    part = ", ".join(
        f"{header} {' or '.join(values)}" for header, values in (log.source.reading.where | picked).items()
    )
    page = _templates().get_template("report.html").render(content, part=part, title=part or content["name"])
    return page, {name: content[name] for name in ("name", "student_count", "needs", "right_share")}


@cache
def _templates() -> Environment:
    environment = Environment(
        loader=PackageLoader("sparsekt.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "ensure_ascii": False, "allow_nan": False}
    environment.filters |= {
        "percent": "{:.0%}".format,
        "auc": "{:.3f}".format,
        "number": "{:,}".format,
        "counted": lambda count, noun: f"{count:,} {noun}{'s' * (count != 1)}",
        "clipped": clipped,
    }
    environment.globals |= {"WEAK": WEAK, "ANSWERS_TO_JUDGE_STUDENT": ANSWERS_TO_JUDGE_STUDENT, "NO_GAIN": NO_GAIN}
    environment.globals |= {"MIN_STUDENTS": MIN_STUDENTS, "EASIEST": EASIEST, "HARDEST": HARDEST}
    return environment
