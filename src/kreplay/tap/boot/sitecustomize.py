"""Loads the tap when this folder is on PYTHONPATH, then runs the service's own sitecustomize, which this one hides.

This file is the only thing kreplay puts on the service's path. It must parse on any Python 3.
"""

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader

_HERE = os.path.dirname(os.path.abspath(__file__))
_UNEXPANDED = "$(PYTHONPATH)"


def _execute(spec: ModuleSpec) -> None:
    """Import a module from its spec, without the cost of importing `importlib.util`."""
    module = sys.modules[spec.name] = type(sys)(spec.name)
    vars(module).update(__spec__=spec, __loader__=spec.loader, __file__=spec.origin)
    if spec.submodule_search_locations is not None:
        vars(module).update(__path__=spec.submodule_search_locations, __package__=spec.name)
    if spec.loader is not None:
        spec.loader.exec_module(module)


def _restore_image_path() -> None:
    """Put the image's own PYTHONPATH in place of the text $(PYTHONPATH).

    A pod's PYTHONPATH replaces the image's, and Kubernetes cannot expand a variable that only the image sets. An init
    container has saved the image's value in a file.
    """
    entries = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    if _UNEXPANDED not in entries:
        return
    try:
        with open(os.path.join(os.path.dirname(_HERE), "image-pythonpath"), "rb") as file:
            saved = os.fsdecode(file.read())
    except OSError:
        saved = ""
    image_entries, at = saved.split(os.pathsep) if saved else [], entries.index(_UNEXPANDED)
    # kustomize joins with an empty entry where the pod had no value, and Python takes that for the working folder.
    if at and not entries[at - 1]:
        at -= 1
        del entries[at]
        if os.getcwd() in sys.path and os.getcwd() not in map(os.path.abspath, entries):
            sys.path.remove(os.getcwd())
    os.environ["PYTHONPATH"] = os.pathsep.join(entries[:at] + image_entries + entries[at + 1 :])
    for at, entry in enumerate(sys.path):
        if os.path.basename(entry) == _UNEXPANDED:
            sys.path[at : at + 1] = map(os.path.abspath, image_entries)
            break


def _start_tap() -> None:
    if sys.version_info[:2] < (3, 10):  # noqa: UP036 (the service chooses the interpreter)
        raise RuntimeError("the tap needs Python 3.10 or later")
    folder = os.path.dirname(_HERE)
    origin = os.path.join(folder, "__init__.py")
    spec = ModuleSpec("_kreplay_tap", SourceFileLoader("_kreplay_tap", origin), origin=origin)
    spec.submodule_search_locations = [folder]
    _execute(spec)
    __import__("_kreplay_tap.start", fromlist=["start"]).start()


def _run_hidden_sitecustomize() -> None:
    spec = PathFinder.find_spec("sitecustomize", sys.path)
    if spec is not None:
        _execute(spec)


sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != _HERE]
try:
    _restore_image_path()
    _start_tap()
except Exception as error:
    sys.stderr.write("kreplay: not recording: " + str(error) + "\n")
    if "KREPLAY_HOST_CHANNEL" in os.environ:
        os._exit(70)  # without the tap, a replayed build would reach the real broker
_run_hidden_sitecustomize()
