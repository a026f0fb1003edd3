"""Starts AGILE Playground: `python launch.py [COMMAND]`. The first run installs it into .venv beside this file.

Standard library only, and in syntax that an old Python can read, so that it can say what is wrong.
"""

import contextlib
import hashlib
import os
import re
import shutil
import sqlite3
import subprocess
import sys

# The versions for which every package in constraints.txt has a wheel. pyproject.toml gives the same range.
OLDEST_PYTHON = (3, 11)
NEWEST_PYTHON = (3, 14)
TORCH = "torch==2.13.0"
BUILDS = ("cpu", "cu126", "cu130")
# The build that a plain `pip install torch` gives; it is "cpu" on the other systems.
PLAIN_BUILD = {"linux": "cu130"}
NETWORK_FAILURE = re.compile(
    "NewConnectionError|ConnectTimeout|ReadTimeout|ProxyError|SSLError|Connection (refused|reset)|"
    "Network is unreachable|name resolution|getaddrinfo|error sending request|dns error",
    re.IGNORECASE,
)


class SetupError(Exception):
    pass


def say(message: str) -> None:
    """Standard output is left to the command, whose JSON may be read by a program."""
    print(message, file=sys.stderr, flush=True)


def query_driver() -> str:
    """A line for each NVIDIA GPU, such as "580.65.06, 8.6"; empty where there is no working driver."""
    command = ["nvidia-smi", "--query-gpu=driver_version,compute_cap", "--format=csv,noheader"]
    try:
        return subprocess.check_output(command, stderr=subprocess.DEVNULL, timeout=30).decode(errors="replace")
    except (OSError, subprocess.SubprocessError):
        return ""


def choose_build(driver_output: str) -> "tuple[str, str]":
    """The build of torch that the first GPU and its driver can run, and the reason.

    CUDA 13 needs driver 580 and compute capability 7.5. CUDA 12.6 runs on any 12.x driver (528 and up, on Windows as
    well) but has no kernels from capability 10 on, and bitsandbytes has none below 6.
    """
    found = re.search(r"^\s*(\d+)\.[\d.]+,\s*(\d+\.\d+)", driver_output, re.MULTILINE)
    if not found:
        return "cpu", "no NVIDIA driver answered"
    driver, capability = int(found.group(1)), float(found.group(2))
    if capability < 6:
        return "cpu", "the NVIDIA GPU is too old for 4-bit training"
    if driver >= 580 and capability >= 7.5:
        return "cu130", "NVIDIA driver {} runs CUDA 13".format(driver)
    if driver >= 528 and capability < 10:
        return "cu126", "NVIDIA driver {} runs CUDA 12 on this GPU".format(driver)
    return "cpu", "NVIDIA driver {} is too old for this GPU; update it to 580 or later and delete .venv".format(driver)


def torch_attempts(build: str, platform: str) -> "list[list[list[str]]]":
    """Ways to install a build, in order of preference. Each is a list of commands for `python -m`."""
    plain = [["pip", "install", TORCH]]
    if build == PLAIN_BUILD.get(platform, "cpu"):
        return [plain]
    attempts = [
        [["pip", "install", "{}+{}".format(TORCH, build)]],  # Works where pip is set up with a mirror that has it.
        [["pip", "install", "uv"], ["uv", "pip", "install", "--torch-backend", build, TORCH]],  # PyTorch's own builds.
    ]
    # Linux's plain build also runs on a CPU; it is only larger. A GPU is never silently given up.
    return [*attempts, plain] if build == "cpu" else attempts


class Environment:
    def __init__(self, root: str) -> None:
        self.root = root
        self.folder = os.path.join(root, ".venv")
        self.python = os.path.join(self.folder, *(("Scripts", "python.exe") if os.name == "nt" else ("bin", "python")))
        self.constraints = os.path.join(root, "constraints.txt")
        self.unfinished = os.path.join(self.folder, "playground-installing")

    def stamp(self, extra: str) -> str:
        """A file that exists once today's requirements are installed for this folder."""
        digest = hashlib.sha256(os.fsencode(self.root) + os.environ.get("AGILE_TORCH", "").encode())
        for name in (self.constraints, os.path.join(self.root, "pyproject.toml")):
            with open(name, "rb") as file:
                digest.update(file.read())
        return os.path.join(self.folder, "playground-{}-{}".format(extra or "app", digest.hexdigest()[:12]))

    def setting(self, name: str) -> str:
        """Return a value from the environment's pyvenv.cfg, or empty text if it has none of that name."""
        with contextlib.suppress(FileNotFoundError), open(os.path.join(self.folder, "pyvenv.cfg"), "rb") as file:
            for line in file.read().decode(errors="replace").splitlines():
                key, _, value = line.partition("=")
                if key.strip() == name:
                    return value.strip()
        return ""

    def has_another_version(self) -> bool:
        """Return whether another minor version of Python made the environment."""
        version = self.setting("version")
        return bool(version) and not version.startswith("{}.{}.".format(*sys.version_info))

    def has_another_interpreter(self) -> bool:
        """Return whether another installation of Python made the environment, such as a 32-bit one."""
        executable = self.setting("executable")
        if not executable or os.path.realpath(sys.prefix) == os.path.realpath(self.folder):
            return False
        return os.path.realpath(executable) != os.path.realpath(sys.executable)

    def ready(self, extra: str) -> bool:
        if self.has_another_version():
            return False
        return os.path.exists(self.stamp(extra)) and os.path.exists(self.python) and not os.path.exists(self.unfinished)

    def ensure(self, extra: str) -> None:
        if self.ready(extra):
            return
        # SQLite's lock works on every system and dies with its process. A second launcher waits here for the first.
        with contextlib.closing(sqlite3.connect(self.folder + ".lock", timeout=7200)) as lock:
            lock.execute("BEGIN EXCLUSIVE")
            if not self.ready(extra):
                self.install(extra)

    def install(self, extra: str) -> None:
        build = os.environ.get("AGILE_TORCH")
        if build and build not in BUILDS:
            raise SetupError("AGILE_TORCH must be one of {}, not {!r}.".format(", ".join(BUILDS), build))
        build, reason = (build, "AGILE_TORCH is set") if build else choose_build(query_driver())
        say("[1/3] Preparing " + self.folder)
        self.create()
        for name in os.listdir(self.folder):  # Whether this install succeeds or not, earlier stamps no longer hold.
            if name.startswith(("playground-app-", "playground-test-")):
                os.remove(os.path.join(self.folder, name))
        try:
            say("[2/3] Installing PyTorch, {} build ({})".format(build, reason))
            self.install_torch(build)
            say("[3/3] Installing the other packages")
            self.run(["pip", "install", "--editable", self.root + ("[{}]".format(extra) if extra else "")])
        except SetupError:
            os.remove(self.unfinished)  # pip ended by itself, so what it has installed is whole.
            raise
        for installed in {"", extra}:
            touch(self.stamp(installed))
        os.remove(self.unfinished)

    def create(self) -> None:
        if os.path.exists(self.unfinished):
            say("The last installation was interrupted and may have left half a package. Starting afresh.")
        elif self.has_another_version() or self.has_another_interpreter():
            say("Another Python ({}) made this environment. Starting afresh.".format(self.setting("version")))
        elif os.path.exists(self.python):
            touch(self.unfinished)
            return
        interpreter = os.path.realpath(sys.executable)  # It may be a link in the folder that is about to go.
        if os.path.exists(self.folder):
            shutil.rmtree(self.folder)
        os.makedirs(self.folder)
        touch(self.unfinished)
        if subprocess.call([interpreter, "-m", "venv", self.folder], stdout=sys.stderr):
            raise SetupError("Python could not make a virtual environment. On Debian or Ubuntu, install python3-venv.")

    def install_torch(self, build: str) -> None:
        chosen = os.path.join(self.folder, "playground-torch-" + build)
        others = [name for name in os.listdir(self.folder) if name.startswith("playground-torch-")]
        if others and not os.path.exists(chosen):  # pip would take the other build as good enough.
            self.run(["pip", "uninstall", "--yes", "torch"])
            os.remove(os.path.join(self.folder, others[0]))
        attempts = torch_attempts(build, sys.platform)
        for commands in attempts:
            try:
                for command in commands:
                    self.run(command)
                break
            except SetupError:
                if commands is attempts[-1]:
                    raise
                say("That source does not have it or cannot be reached. Trying the next.")
        touch(chosen)

    def run(self, arguments: "list[str]") -> None:
        """Run an installer, showing its output as it comes."""
        command = [self.python, "-m", *arguments]
        if "install" in arguments:
            command += ["--constraint", os.path.basename(self.constraints)]
        offline = False
        with subprocess.Popen(
            command, cwd=self.root, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace"
        ) as process:
            for line in process.stdout or ():
                offline = offline or bool(NETWORK_FAILURE.search(line))
                if not line.startswith("Requirement already satisfied"):
                    say("  " + line.rstrip()[:160])
        if process.returncode < 0:
            raise KeyboardInterrupt
        if process.returncode and offline:
            raise SetupError(
                "The network is down or the package index cannot be reached. Connect, then run this again."
            )
        if process.returncode:
            raise SetupError("`{}` failed; its output is above. Run this again to retry.".format(" ".join(arguments)))


def touch(name: str) -> None:
    with open(name, "w"):
        pass


def main(arguments: "list[str]") -> int:
    if not OLDEST_PYTHON <= sys.version_info[:2] <= NEWEST_PYTHON:
        supported = "{}.{} to {}.{}".format(*OLDEST_PYTHON + NEWEST_PYTHON)
        say("AGILE Playground needs Python {}, but this is Python {}.{}.".format(supported, *sys.version_info))
        say("Install one of those and start it with that, as in `python{}.{} launch.py`.".format(*NEWEST_PYTHON))
        return 2
    environment = Environment(os.path.dirname(os.path.abspath(__file__)))
    words = [part for word in arguments for part in word.split("=", 1)]
    words = words[2:] if words[:1] == ["--home"] else words
    try:
        environment.ensure("test" if words[:1] == ["test"] else "")
    except (SetupError, OSError, sqlite3.Error) as error:
        say("Setup failed. {}".format(error))
        return 2
    except KeyboardInterrupt:
        say("Setup was interrupted. Run this again to finish it.")
        return 130
    # -P: a folder named `agents` in the current directory must not be imported instead of ours.
    command = [environment.python, "-P", "-m", "playground", *arguments]
    if os.name != "nt":
        os.execv(environment.python, command)
    with subprocess.Popen(command) as process:
        while True:
            with contextlib.suppress(KeyboardInterrupt):  # The command gets Ctrl-C too, and decides when to end.
                return process.wait()


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
