"""HTML for a notebook and for a report. Every piece of the user's text is escaped here."""

from base64 import b64encode
from html import escape
from typing import Any

from klados._segment.profiles import number

STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; max-width: 1180px; margin: 2em auto; padding: 0 1em; }
table { border-collapse: collapse; font-size: 14px; }
th, td { padding: .3em .7em; border-bottom: 1px solid #ddd; text-align: left; vertical-align: top; }
img { max-width: 100%; }
"""


def _cell(value: Any, column: str, exact: bool) -> str:
    if value is None or value != value:
        return "<td></td>"
    if isinstance(value, int | float) and not isinstance(value, bool):
        if exact:
            text = f"{value:.10g}" if isinstance(value, float) else str(value)
        else:
            text = f"{value:.0%}" if column == "share" else number(value)
        return f'<td style="text-align: right">{text}</td>'
    width = "min-width: 30em" if len(str(value)) > 40 else "white-space: nowrap"
    return f'<td style="text-align: left; {width}">{escape(str(value))}</td>'


def table(columns: dict[str, list[Any]], *, exact: bool = False) -> str:
    head = "".join(f"<th>{escape(name)}</th>" for name in columns)
    rows = (
        "".join(_cell(value, name, exact) for name, value in zip(columns, row, strict=True))
        for row in zip(*columns.values(), strict=True)
    )
    body = "".join(f"<tr>{row}</tr>" for row in rows)
    return f'<div style="overflow-x: auto"><table><tr>{head}</tr>{body}</table></div>'


def summary(title: str, profiles: dict[str, list[Any]], notes: list[str]) -> str:
    items = "".join(f"<li>{escape(note)}</li>" for note in notes)
    # Those classes keep a notebook from typesetting text between dollar signs.
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><h2>{escape(title)}</h2>'
        f"{table(profiles)}<ul>{items}</ul></div>"
    )


def report(title: str, summary: str, png: bytes, exemplars: dict[str, list[Any]]) -> str:
    return (
        f'<!doctype html><html lang="en"><meta charset="utf-8"><title>{escape(title)}</title>'
        f"<style>{STYLE}</style>{summary}"
        f'<img alt="A map of the segments" src="data:image/png;base64,{b64encode(png).decode()}">'
        f"<h2>The most typical rows</h2>{table(exemplars, exact=True)}</html>"
    )
