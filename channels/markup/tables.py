"""Lays a table out for a phone, since no chat platform draws one."""

from channels.markup.spans import Mark, Marks, Span, text_of

PHONE_COLUMNS = 34
MAX_REPEATED_HEADING = 60

Row = list[list[Span]]


def lay_out(rows: list[Row], marks: Marks) -> list[Span]:
    """A narrow table keeps its grid. A wide one becomes a short record for each row."""
    texts = [[text_of(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*texts, strict=True)]
    spans = (span for row in rows for cell in row for span in cell)
    has_links = any(mark.kind == "link" for span in spans for mark in span.marks)
    has_breaks = any("<br>" in text for row in texts for text in row)
    if sum(widths) + 2 * (len(widths) - 1) <= PHONE_COLUMNS and not (has_links or has_breaks):
        texts.insert(1, ["-" * width for width in widths])
        lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in texts)
        return [Span("\n".join(lines), (*marks, Mark("pre")))]

    headings = rows[0]
    if len(rows) > 1 and max(map(len, texts[0])) <= MAX_REPEATED_HEADING:
        rows = rows[1:]
    else:
        headings = [[] for _ in headings]
    return [span for row in rows for span in _record(headings, row, marks)][:-2]


def _record(headings: Row, row: Row, marks: Marks) -> list[Span]:
    spans: list[Span] = []
    for heading, cell in zip(headings, row, strict=True):
        if heading:
            spans += [*heading, Span(": ", marks)]
        spans += [span._replace(text=span.text.replace("<br>", "\n")) for span in cell]
        spans.append(Span("\n", marks))
    return [*spans, Span("\n", marks)]
