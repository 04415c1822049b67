"""Results as one page that needs no server and no network."""

from collections.abc import Sequence
from html import escape
from importlib.resources import files
from string import Template

from plotly import graph_objects
from plotly.offline import get_plotlyjs

from stream_rec.evaluation.results import Chart, Results, Table, cell, label

_COLOURS = ("#1d4ed8", "#94a3b8", "#d97706", "#059669", "#db2777", "#7c3aed", "#78716c", "#dc2626", "#0891b2")


def page(results: Results, about_log: Sequence[str]) -> str:
    charts = [chart for chart in results.charts if any(map(_has_points, chart.lines.values()))]
    return Template(files(__package__).joinpath("report.html").read_text("utf-8")).substitute(
        title=escape(results.title),
        about_log=_paragraphs(about_log),
        tables="".join(_table(results, table) for table in results.tables()),
        notes=_paragraphs(results.notes),
        plotly=get_plotlyjs(),
        charts="".join(f"<section><h2>{escape(chart.title)}</h2>{_plot(chart)}</section>" for chart in charts),
    )


def _paragraphs(lines: Sequence[str]) -> str:
    return "".join(f"<p>{escape(line)}</p>" for line in lines)


def _table(results: Results, table: Table) -> str:
    columns = table.columns
    rows = ["<th></th>" + "".join(f"<th>{label(column)}</th>" for column in columns)]
    for name, row in table.rows.items():
        kinds = {column: "best" if results.is_best(column, row[column]) else "" for column in columns}
        cells = (f'<td class="{kinds[each]}" data-column="{label(each)}">{cell(row[each])}</td>' for each in columns)
        rows.append(f"<th>{label(name)}</th>{''.join(cells)}")
    return f"<table>{''.join(f'<tr>{row}</tr>' for row in rows)}</table>"


def _has_points(line: Sequence[float | None]) -> bool:
    return any(value is not None for value in line)


def _plot(chart: Chart) -> str:
    figure = graph_objects.Figure()
    drawn = {name: line for name, line in chart.lines.items() if _has_points(line)}
    for place, (name, line) in enumerate(drawn.items()):
        style = {"color": _COLOURS[place], "width": 1.5 if place else 3}
        figure.add_scatter(x=list(chart.x), y=list(line), name=label(name), line=style, mode="lines+markers")
    figure.update_traces(marker_size=4)
    figure.update_layout(
        template="plotly_white",
        height=340,
        margin={"l": 45, "r": 10, "t": 10, "b": 10},
        hovermode="x unified",
        legend={"orientation": "h", "y": -0.22},
        xaxis={"title": chart.x_label} | ({"type": "log", "tickvals": list(chart.x)} if chart.log_x else {}),
        yaxis={"hoverformat": ".4f"},
    )
    return str(figure.to_html(full_html=False, include_plotlyjs=False, config={"displayModeBar": False}))
