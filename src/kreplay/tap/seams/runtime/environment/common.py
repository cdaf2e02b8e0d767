"""Which environment variables are never recorded, and never set from a fixture."""

SEAM = "environment"

# These choose which code is loaded or run, or where a replay keeps its files. A stranger's fixture must not set them.
_LOADER_PREFIXES = ("PYTHON", "LD_", "DYLD_", "KREPLAY_", "OPENSSL_", "GIT_", "PYDANTIC_", "COVERAGE_", "SETUPTOOLS_")
_LOADER_NAMES = frozenset(
    {"PATH", "SHELL", "BASH_ENV", "IFS", "GCONV_PATH", "VIRTUAL_ENV", "TMPDIR", "TEMP", "TMP"}
    | {"BROWSER", "EDITOR", "PAGER", "VISUAL", "GLIBC_TUNABLES", "LOCPATH", "NLSPATH"}
    # ctypes runs the compiler to find a library.
    | {"CC", "COMPILER_PATH", "GCC_EXEC_PREFIX", "LIBRARY_PATH"}
)


def affects_loading(name: str) -> bool:
    if "=" in name or "\0" in name:  # the C library would read another name out of it
        return True
    return name in _LOADER_NAMES or (name.startswith(_LOADER_PREFIXES) and name not in ("GIT_SHA", "GIT_COMMIT"))
