"""The containers that run a Job's builds. Each is a copy of a configured build's container, with another image."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from kreplay.model.errors import BuildDidNotStart, NotFound, UsageError
from kreplay.tools.kubernetes.worker import HOST_PREFIX, Object

_IMAGE = re.compile(
    r"(?P<repository>(?:[A-Za-z0-9.-]+(?::[0-9]+)?/)?[a-z0-9][a-z0-9._-]*(?:/[a-z0-9][a-z0-9._-]*)*)"
    r"(?::\w[\w.-]{0,127})?(?:@sha256:[0-9a-f]{64})?",
    re.ASCII,
)
_IMAGE_CHARACTERS = 512
_FIND_COMMAND = f"""\
import shutil, sys
if not shutil.which(sys.argv[1]):
    print("kreplay: this image has no", sys.argv[1], "to run. Give the build's command after --.")
    sys.exit({BuildDidNotStart.exit_status})
"""


def literal(word: str) -> str:
    """Kubernetes would expand $(NAME) in a container's arguments, perhaps to a credential."""
    return word.replace("$", "$$")


@dataclass(frozen=True)
class Changes:
    """What the user gave for one build. Whatever is empty stays as the configured build has it."""

    command: Sequence[str] = ()
    environment: Mapping[str, str] = field(default_factory=dict)
    pull_policy: str | None = None


@dataclass(frozen=True)
class Host:
    role: str  # its name in the Job, such as "new"
    like: str  # the configured build that it copies
    container: Object

    @property
    def build_option(self) -> str:
        return f"agent:{self.socket_folder}/socket"

    @property
    def socket_folder(self) -> str:
        return f"/kreplay/hosts/{self.role}"

    def check_container(self) -> Object:
        """Fails the Job at once if the image lacks Python or the command. The agent would be restarted for ever."""
        arguments = self.container["args"]
        command = [self.container["command"][0], "-I", "-S", "-c", _FIND_COMMAND]
        own = {"name": f"check-{self.role}", "command": command, "args": [arguments[arguments.index("--") + 1]]}
        kept = ("image", "imagePullPolicy", "workingDir", "securityContext", "resources", "terminationMessagePolicy")
        return {key: self.container[key] for key in kept if key in self.container} | own


def own_volumes(build: str) -> tuple[str, str]:
    return f"socket-{build}", f"tmp-{build}"


def choose_like(builds: Mapping[str, Object], references: Sequence[str], like: str | None) -> str:
    """The configured build whose command, folder, variables and limits the images get."""
    names = ", ".join(sorted(builds))
    repositories = {_repository(reference, builds) for reference in references if reference not in builds}
    if like and like not in builds:
        raise NotFound(f"the worker has no build {like[:80]}", f"Its builds are: {names}.")
    same_repository = [name for name, host in builds.items() if _repository_of(host["image"]) in repositories]
    named = [reference for reference in references if reference in builds]
    candidates = [like] if like else named[:1] or same_repository or list(builds)
    if len(candidates) > 1:
        message = f"several of the worker's builds could be this service: {', '.join(sorted(candidates))}"
        raise UsageError(message, "Name one with --like.")
    return candidates[0]


def _repository_of(image: str) -> str | None:
    match = _IMAGE.fullmatch(image) if len(image) <= _IMAGE_CHARACTERS else None
    return match["repository"] if match else None


def _repository(reference: str, builds: Mapping[str, Object]) -> str:
    # A bare word is more likely a mistyped build than an image, and a public registry might have one of that name.
    if (repository := _repository_of(reference)) is None or not re.search("[/:@]", reference):
        hint = f"Write REGISTRY/NAME:TAG, or one of: {', '.join(sorted(builds))}."
        raise UsageError(f"{reference[:80]!r} is neither an image nor a build of the worker", hint)
    return repository


def make_host(role: str, reference: str, like: str, builds: Mapping[str, Object], changes: Changes) -> Host:
    """`reference` is a configured build, which keeps its image, or an image, which runs as the build `like` does."""
    like = reference if reference in builds else like
    container: Object = builds[like] | {"name": HOST_PREFIX + role}
    if reference not in builds:
        # A tag may have been pushed again, and a node's older copy would get the verdict.
        container |= {"image": reference, "imagePullPolicy": "IfNotPresent" if "@" in reference else "Always"}
    if changes.pull_policy:
        container["imagePullPolicy"] = changes.pull_policy

    end = container["args"].index("--")
    options, command = container["args"][:end], container["args"][end + 1 :]
    options = [option for option in options if not option.startswith("--image=")] + [f"--image={container['image']}"]
    options += [literal(f"--env={name}={value}") for name, value in changes.environment.items()]
    container["args"] = [*options, "--", *(list(map(literal, changes.command)) or command)]

    renamed = dict(zip(own_volumes(like), own_volumes(role), strict=True))
    mounts = container.get("volumeMounts", [])
    container["volumeMounts"] = [mount | {"name": renamed.get(mount["name"], mount["name"])} for mount in mounts]
    return Host(role, like, container)
