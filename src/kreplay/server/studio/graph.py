"""Lays out a job's lineage graph for SVG: a tree that grows to the right, with edges to baselines curved around it."""

from typing import Any

WIDTH, HEIGHT = 230, 52
_COLUMN, _ROW, _MARGIN, _CURVE = 290, 66, 4, 44


def lay_out(lineage: dict[str, Any]) -> dict[str, Any]:
    children: dict[str, list[str]] = {}
    for edge in lineage["edges"]:
        if edge["kind"] != "baseline":
            children.setdefault(edge["from"], []).append(edge["to"])
    positions: dict[str, tuple[int, int]] = {}
    rows, waiting = 0, [(lineage["nodes"][0]["id"], 0)]
    while waiting:
        node, column = waiting.pop()
        positions[node] = _MARGIN + column * _COLUMN, _MARGIN + rows * _ROW
        if node not in children:
            rows += 1
        waiting += [(child, column + 1) for child in reversed(children.get(node, []))]
    return {
        "nodes": [node | dict(zip("xy", positions[node["id"]], strict=True)) for node in lineage["nodes"]],
        "edges": [edge | {"path": _path(positions, edge)} for edge in lineage["edges"]],
        "width": max(x for x, _ in positions.values()) + WIDTH + _CURVE,
        "height": rows * _ROW,
        "node": (WIDTH, HEIGHT),
        "truncated": lineage["truncated"],
    }


def _path(positions: dict[str, tuple[int, int]], edge: dict[str, str]) -> str:
    (x1, y1), (x2, y2) = ((x, y + HEIGHT // 2) for x, y in (positions[edge["from"]], positions[edge["to"]]))
    x1 += WIDTH
    if edge["kind"] == "baseline":
        x2 += WIDTH
        bend = max(x1, x2) + _CURVE
        return f"M{x1} {y1 + 12} C{bend} {y1 + 12} {bend} {y2 + 12} {x2} {y2 + 12}"
    return f"M{x1} {y1} C{(x1 + x2) // 2} {y1} {(x1 + x2) // 2} {y2} {x2} {y2}"
