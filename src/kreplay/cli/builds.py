"""Opens the builds that `worker`, `serve` and `replays` are given as `--build NAME=DIR`."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from kreplay.cli import options
from kreplay.replay.builds import Build, open_build


@contextmanager
def open_named(named: tuple[str, ...], words: tuple[str, ...], env: tuple[str, ...]) -> Iterator[dict[str, Build]]:
    environment = options.pairs(env, "--env", "NAME=VALUE")
    with ExitStack() as opened:
        yield {
            name: replace(opened.enter_context(open_build(place, words, environment)), name=name)
            for name, place in options.pairs(named, "--build", "NAME=DIR, such as live=/builds/v41").items()
        }
