"""Tables as Markdown, for the docs and for pull requests."""

import re

from .tables import TextTable


def escaped(text: str) -> str:
    """Names are users' text, so nothing in them may become markup, a link or a mention."""
    text = re.sub(r"[\\`*_\[\]|~$&]|<(?! )", r"\\\g<0>", " ".join(text.split()))
    return re.sub(r"[@#](?=\w)", r"\g<0>&#8203;", text)


def markdown(table: TextTable) -> str:
    rule = ["---" if i < table.text_columns else "--:" for i in range(len(table.headings))]
    rows = [
        "| " + " | ".join(map(escaped, cells)) + " |"
        for cells in (table.headings, rule, *table.rows)
    ]
    notes = "\\\n".join(map(escaped, table.notes))  # the backslash keeps each on its own line
    return "\n".join([f"### {escaped(table.title)}", "", *rows, "", notes, ""])
