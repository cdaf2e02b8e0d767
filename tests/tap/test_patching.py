"""Wrappers and import hooks, with and without a guard."""

import asyncio
import inspect
import sys

import pytest

from kreplay.tap.core import patching
from kreplay.tap.core.guard import Guard


@pytest.fixture
def faults():
    return []


@pytest.fixture
def guard(faults):
    return Guard("example", lambda seam, fault: faults.append((seam, fault.split()[0])))


def test_a_fault_in_a_guarded_wrapper_leaves_the_real_call_and_switches_the_wrapper_off(guard, faults):
    calls = []

    class Client:
        def get(self, key):
            calls.append(key)
            return key.upper()

    @patching.wrap(Client, "get", guard)
    def _(original, self, key):
        calls.append("wrapper")
        return original(self, key) + 1

    assert [Client().get("a"), Client().get(key="b")] == ["A", "B"]
    assert calls == ["wrapper", "a", "b"]
    assert faults == [("example", "TypeError")]


def test_a_guarded_coroutine_function_stays_one(guard, faults):
    class Client:
        async def get(self, key):
            return key.upper()

    @patching.wrap(Client, "get", guard)
    async def _(original, self, key):
        return await original(self, key) + 1

    assert inspect.iscoroutinefunction(Client.get)
    assert asyncio.run(Client().get("a")) == "A"
    assert faults == [("example", "TypeError")]


def test_an_import_hook_that_fails_goes_to_the_guard_of_the_seam_that_added_it(guard, faults, tmp_path, monkeypatch):
    (tmp_path / "upgraded_library.py").write_text("VALUE = 1")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "meta_path", list(sys.meta_path))
    patching.install(guard, patching.on_import, "upgraded_library", lambda module: module.RENAMED)

    assert __import__("upgraded_library").VALUE == 1
    assert faults == [("example", "AttributeError")]
