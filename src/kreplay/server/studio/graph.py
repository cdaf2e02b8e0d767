"""Lays a lineage out as a tree that grows to the right. Edges to a baseline curve round outside it."""

from typing import Any

WIDTH, HEIGHT = 230, 52
_COLUMN, _ROW, _MARGIN, _BOW = 290, 66, 4, 44


def lay_out(lineage: dict[str, Any]) -> dict[str, Any]:
    children: dict[str, list[str]] = {}
    for edge in lineage["edges"]:
        if edge["kind"] != "baseline":
            children.setdefault(edge["from"], []).append(edge["to"])
    places: dict[str, tuple[int, int]] = {}
    rows, waiting = 0, [(lineage["nodes"][0]["id"], 0)]
    while waiting:
        node, column = waiting.pop()
        places[node] = _MARGIN + column * _COLUMN, _MARGIN + rows * _ROW
        rows += node not in children
        waiting += [(child, column + 1) for child in reversed(children.get(node, []))]
    return {
        "nodes": [node | dict(zip("xy", places[node["id"]], strict=True)) for node in lineage["nodes"]],
        "edges": [edge | {"path": _path(places, edge)} for edge in lineage["edges"]],
        "width": max(x for x, _ in places.values()) + WIDTH + _BOW,
        "height": rows * _ROW,
        "node": (WIDTH, HEIGHT),
        "truncated": lineage["truncated"],
    }


def _path(places: dict[str, tuple[int, int]], edge: dict[str, str]) -> str:
    (x1, y1), (x2, y2) = ((x, y + HEIGHT // 2) for x, y in (places[edge["from"]], places[edge["to"]]))
    x1 += WIDTH
    if edge["kind"] == "baseline":
        x2 += WIDTH
        bend = max(x1, x2) + _BOW
        return f"M{x1} {y1 + 12} C{bend} {y1 + 12} {bend} {y2 + 12} {x2} {y2 + 12}"
    return f"M{x1} {y1} C{(x1 + x2) // 2} {y1} {(x1 + x2) // 2} {y2} {x2} {y2}"
