"""The report as one HTML page, with no script and nothing to fetch."""

from collections.abc import Iterable
from html import escape

from ..._records.text import escape_controls
from .data import Report
from .sections import WHAT_RAN, Section, headline, sections

_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; color: #1c2430; background: #fff; max-width: 1060px;
       margin: 2em auto; padding: 0 1em }
h1 { font-size: 1.25em; padding: .6em .8em; border-left: 6px solid #2b8a57; background: #edf8f1;
     overflow-wrap: anywhere }
h1.failed { border-color: #c9252d; background: #fdeeee }
h2 { font-size: 1.05em; margin: 1.5em 0 .4em }
table { border-collapse: collapse }
th, td { text-align: left; vertical-align: top; padding: .15em 1.4em .15em 0 }
td:last-child { overflow-wrap: anywhere }
td:not(:last-child) { white-space: nowrap }
th, .note, .legend { color: #5b6675; font-weight: normal; font-size: .9em }
pre { background: #f4f6f8; padding: .8em; white-space: pre-wrap; overflow-wrap: anywhere; font-size: .85em }
svg { width: 100% }
svg text { font-size: 12px; fill: #5b6675 }
svg .suspect { fill: #c9252d; font-weight: bold }
.legend i { display: inline-block; width: .9em; height: .9em; margin: 0 .35em -.1em 1.2em }
polyline { fill: none; stroke-width: 1.8; stroke-linecap: round; stroke-linejoin: round }
polyline.limit { stroke: #5b6675; stroke-width: 1; stroke-dasharray: 5 4 }
polygon.active { shape-rendering: auto }
.ground { fill: #f4f6f8 }
.active { fill: #b5cbe6; shape-rendering: crispEdges; background: #b5cbe6 }
.warned { fill: #e9a820; background: #e9a820 }
.silent { fill: #6b2fb3; background: #6b2fb3 }
.error { fill: #c9252d; background: #c9252d; stroke: #fff; stroke-width: 1.5; border-radius: 50% }
.effect { fill: #e89b9e; background: #e89b9e; border-radius: 50% }
"""
_LEGEND = {
    "active": "records",
    "warned": "warnings",
    "silent": "silent while most ranks wrote",
    "error": "error",
    "effect": "lost a peer or timed out",
}
_POLICY = "default-src 'none'; style-src 'unsafe-inline'"


def page(found: Report, picture: str, trends: Iterable[tuple[str, str]]) -> str:
    """The page: first the evidence, then the pictures, and then the rest of the report."""
    parts = list(sections(found, max_rows=100, max_lines=200, width=400))
    of_failure = [part.title for part in parts].index(WHAT_RAN)
    legend = "".join(
        f'<i class="{style}"></i>{meaning}'
        for style, meaning in _LEGEND.items()
        if f'class="{style}"' in picture
    )
    return "\n".join(
        [
            '<!DOCTYPE html><html lang="en"><head><meta charset="utf-8">',
            f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            f"<title>distlogcfg report: {found['status']}</title><style>{_STYLE}</style></head><body>",
            f'<h1 class="{found["status"]}">{_text(headline(found))}</h1>',
            *map(_section, parts[:of_failure]),
            picture and f'<h2>Ranks against time</h2>{picture}<p class="legend">{legend}</p>',
            *(f"<h2>{title}</h2>{svg}" for title, svg in trends),
            *map(_section, parts[of_failure:]),
            "</body></html>\n",
        ]
    )


def _text(value: object) -> str:
    return escape(escape_controls(str(value)))


def _section(section: Section) -> str:
    heading = [("th", section.headings)] if any(section.headings) else []
    rows = heading + [("td", row) for row in section.rows]
    table = "".join(
        "<tr>" + "".join(f"<{tag}>{_text(cell)}</{tag}>" for cell in row) + "</tr>" for tag, row in rows
    )
    quote = section.quote and f"<pre>{_text(section.quote)}</pre>"
    note = section.note and f'<p class="note">{_text(section.note)}</p>'
    return f"<h2>{section.title}</h2><table>{table}</table>{quote}{note}"
