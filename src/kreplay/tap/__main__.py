"""What a copy of the tap does in the service's own image: `python3 -I -S FOLDER prepare`, or `… agent --help`.

`-I -S` keeps the image's sitecustomize from running here, where no sandbox would hold it.
"""

import importlib
import importlib.util
import os
import sys


def main() -> None:
    folder = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != folder]
    spec = importlib.util.spec_from_file_location("_kreplay_tap", os.path.join(folder, "__init__.py"))
    assert spec is not None
    sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    if sys.argv[1:] == ["prepare"]:
        try:
            importlib.import_module("_kreplay_tap.core.install").prepare()
        except Exception as error:  # a failed init container would keep the service from starting
            print("kreplay: could not prepare the tap:", error, file=sys.stderr)
    elif sys.argv[1:2] != ["agent"]:
        sys.exit(__doc__)
    elif sys.version_info[:2] < (3, 10):  # noqa: UP036 (the service chooses the interpreter)
        sys.exit("kreplay: the agent needs Python 3.10 or later")
    else:
        importlib.import_module("_kreplay_tap.replay.agent").main(sys.argv[2:])


if __name__ == "__main__":
    main()
