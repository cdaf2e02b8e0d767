"""Takes a visitor through a SQL call: the literals and parameters of its statement, and the rows of its answer.

A value is covered if a rule covers the column that it is stored in or compared with. That takes a parser. Where the
`sql` extra is missing or cannot place a value, the value is covered if a rule covers any name in the statement.
"""

import re
from importlib.util import find_spec
from typing import Any

from kreplay.model import limits
from kreplay.privacy.locations import NAME, Cover, Location, most_covered
from kreplay.privacy.payloads import Payloads
from kreplay.privacy.values import Values

NEEDS_SQLGLOT = (
    "All values are replaced in SQL statements that name a covered column. "
    "To replace only that column's, run `pip install 'kreplay[sql]'`."
)
# This only finds the values, since their text must be replaced in place. It does not interpret the statement.
_TOKEN = re.compile(
    r"""(?P<name>"(?:[^"]|"")*"|`[^`]*`|%%)
    | (?P<comment>--[^\n]*|/\*.*?\*/)
    | (?P<json_key>->>?\s*'(?:[^']|'')*')
    | (?P<string>(?<!\w)[eE]'(?:[^'\\]|''|\\.)*' | '(?:[^']|'')*' | (?P<dollars>\$(?:[A-Za-z_]\w*)?\$).*?(?P=dollars))
    | (?P<placeholder>[?$](?P<position>\d+) | \? | %[sbt]
        | %\((?P<key>[^)]+)\)[sbt] | (?<![:\w])[:@$](?P<word>\w+))
    | (?P<number>(?<![\w.])\d+(?:\.\d+)?\b)""",
    re.VERBOSE | re.DOTALL,
)
_OPENING_QUOTE = re.compile(r"[eE]?'|\$\w*\$")
_FIRST_NUMBER = 1_000  # the parser adds small literals of its own, such as the 1 of an index
_POSTGRESQL_BOOLEAN = 16


class Sql:
    def __init__(self, payloads: Payloads, values: Values) -> None:
        self._payloads, self._value, self._inside = payloads, values.value, payloads.inside
        self.lacked_the_parser = False  # and so more was replaced than the rules ask for

    def statement(self, request: dict[str, Any], location: Location) -> None:
        """Changes the request in place."""
        sql: str = request["sql"]
        tokens = list(_TOKEN.finditer(sql))
        locations = self._locations(sql, tokens, location)
        of_parameters: dict[int | str, Location] = {}
        positions = 0  # as in SQLite, `?` is the parameter after the highest so far

        def visited(token: re.Match[str]) -> str:
            nonlocal positions
            here = locations.get(token.start(), location)
            if token["string"]:
                return self._string(token[0], here)
            if token["number"]:
                return self._payloads.visitor.numeral(token[0], here)
            if token["placeholder"]:
                name = token["key"] or token["word"]
                keys: list[int | str] = [name] if name else []
                if name not in of_parameters:
                    position = int(token["position"] or positions + 1)
                    positions = max(positions, position)
                    keys.append(position - 1)
                for key in keys:  # a parameter that is used twice is covered if either use is
                    of_parameters[key] = most_covered([of_parameters.get(key, here), here])
                return token[0]
            # A comment can repeat a covered value, and so can double quotes, which SQLite also takes for a string.
            return self._payloads.visitor.leaf(token[0], location if token["comment"] else NAME)

        request["sql"] = _TOKEN.sub(visited, sql)
        if "parameters" in request:
            request["parameters"] = self._parameters(request["parameters"], of_parameters, location)
        if isinstance(request.get("many"), list):
            request["many"] = [self._parameters(row, of_parameters, location) for row in request["many"]]

    def _locations(self, sql: str, tokens: list[re.Match[str]], location: Location) -> dict[int, Location]:
        """For each value, by its offset in the statement."""
        values = [token for token in tokens if token["string"] or token["placeholder"] or token["number"]]
        names = re.findall(r"\w+", _TOKEN.sub(lambda token: token["name"] or token["json_key"] or " ", sql))
        names += [token["name"][1:-1] for token in tokens if token["name"]]
        by_any_name = most_covered([location, *(self._inside(location, name) for name in dict.fromkeys(names))])
        columns: dict[int, list[str]] = {}
        if not find_spec("sqlglot"):
            self.lacked_the_parser |= bool(values) and by_any_name.cover is not Cover.NONE
        elif values and len(sql) <= limits.PARSED_SQL_CHARACTERS:
            from kreplay.privacy.sql_columns import columns_of_values  # slow to import

            columns = columns_of_values(_numbered(sql, values), location.scope)
        return {
            token.start(): most_covered([self._inside(location, name) for name in columns[number]] or [location])
            if number in columns
            else by_any_name
            for number, token in enumerate(values, _FIRST_NUMBER)
        }

    def _string(self, written: str, location: Location) -> str:
        opening = _OPENING_QUOTE.match(written)
        assert opening is not None
        closing = opening[0].lstrip("eE")
        return opening[0] + self._payloads.text(written[opening.end() : -len(closing)], location) + closing

    def _parameters(self, given: Any, locations: dict[int | str, Location], default: Location) -> Any:
        if isinstance(given, list):
            return [self._value(value, locations.get(index, default)) for index, value in enumerate(given)]
        if isinstance(given, dict) and not next(iter(given), "").startswith("$"):
            return {
                name: self._value(value, self._inside(locations.get(name, default), name))
                for name, value in given.items()
            }
        return self._value(given, most_covered([default, *locations.values()]))

    def rows(self, result: dict[str, Any], location: Location) -> None:
        """Changes the result in place."""
        locations = [self._inside(location, name) for name in result.get("columns", ())]
        for index, (kind, *_) in enumerate(result.get("types", ())):
            if kind == _POSTGRESQL_BOOLEAN:  # "t" and "f" must stay
                locations[index] = NAME
        if "rows" in result:
            result["rows"] = [
                [self._value(cell, locations[at] if at < len(locations) else location) for at, cell in enumerate(row)]
                for row in result["rows"]
            ]


def _numbered(sql: str, values: list[re.Match[str]]) -> str:
    """The statement with a number for each value, and no comments. The parser then sees no data and no placeholders."""
    numbers = {token.start(): number for number, token in enumerate(values, _FIRST_NUMBER)}

    def numbered(token: re.Match[str]) -> str:
        if token.start() not in numbers:
            return {"%%": "%"}.get(token[0], " " if token["comment"] else token[0])
        return str(numbers[token.start()]) if token["number"] else f"'{numbers[token.start()]}'"

    return _TOKEN.sub(numbered, sql)
