"""A throw-away server for the tests and the benchmark. PG_CONFIG names its pg_config."""

import contextlib
import ctypes
import os
import pwd
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Self, TypeVar

import psycopg

T = TypeVar("T")
Connection = psycopg.Connection[tuple[Any, ...]]

ISOJIT = {"shared_preload_libraries": "isojit", "jit_provider": "isojit"}
ALWAYS = {"jit_above_cost": "0"}
WAIT = {"isojit.wait": "on"}
ALL_AS_CODE = {**ALWAYS, **WAIT}
PR_SET_CHILD_SUBREAPER = 36


def pg_config(option: str) -> Path:
    program = os.environ.get("PG_CONFIG", "pg_config")
    return Path(subprocess.check_output([program, option], text=True).strip())


def until(condition: Callable[[], T | None], seconds: float = 120) -> T:
    """The condition's first true value."""
    end = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > end:
            raise TimeoutError(f"{condition} did not come true")
        time.sleep(0.002)
    return value


def children(pid: int) -> list[int]:
    lists = (proc(pid, f"task/{thread}/children") for thread in listed(pid, "task"))
    return [int(child) for text in lists for child in text.split()]


def descendants(pid: int) -> list[int]:
    return [below for child in children(pid) for below in (child, *descendants(child))]


def proc(pid: int, name: str) -> str:
    """One of a process's files, which is empty once the process has gone."""
    try:
        return Path(f"/proc/{pid}/{name}").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return ""


def listed(pid: int, folder: str) -> list[str]:
    """The names in one of a process's folders. Any of them may have gone before it is used."""
    try:
        return os.listdir(f"/proc/{pid}/{folder}")
    except (FileNotFoundError, ProcessLookupError):
        return []


def open_files(pid: int) -> set[str]:
    files = set()
    for number in listed(pid, "fd"):
        with contextlib.suppress(FileNotFoundError):
            files.add(os.readlink(f"/proc/{pid}/fd/{number}"))
    return files


def running(name: str, pid: int) -> list[int]:
    """The topmost processes of that program: a child has its parent's name until its `exec`."""
    if Path(proc(pid, "cmdline").split("\0")[0]).name == name:
        return [pid]
    return [found for child in children(pid) for found in running(name, child)]


def kib(pid: int, name: str, key: str) -> int:
    lines = proc(pid, name).splitlines()
    return sum(int(line.split()[1]) for line in lines if line.startswith(key + ":"))


def one(connection: Connection, query: str) -> Any:
    return connection.execute(query.encode()).fetchall()[0][0]


def heavy_query(columns: int, rows: int = 10) -> str:
    """It takes far longer to compile than to run."""
    sums = (f"sum(case when i % {n + 2} = 0 then i * {n}.5::float8 end)" for n in range(columns))
    return f"select {', '.join(sums)} from generate_series(1, {rows}) i"


class Cluster:
    """Its postmaster adopts orphans, as it does when it is a container's first process."""

    def __init__(self, settings: Mapping[str, str], like: "Cluster | None" = None) -> None:
        """`like` is a stopped cluster, whose data and settings it copies."""
        self.folder = Path(tempfile.mkdtemp(prefix="isojit-"))
        # PostgreSQL does not run as root.
        user = pwd.getpwnam("nobody") if os.geteuid() == 0 else None
        self.as_owner: dict[str, Any] = {"cwd": self.folder}
        if user:
            self.as_owner |= {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}
            os.chown(self.folder, user.pw_uid, user.pw_gid)
        # Too long for a socket's address.
        self.data = self.folder / ("data " + "x" * 110)
        self.programs = pg_config("--bindir")
        options = ["--no-sync", "--no-locale", "--encoding=UTF8", "--auth=trust", "-Upostgres"]
        if like:
            self.run(["cp", "-a", like.data, self.data])
        else:
            self.run([self.programs / "initdb", *options, self.data])
        own = {"listen_addresses": "", "unix_socket_directories": str(self.folder), "fsync": "off"}
        with (self.data / "postgresql.conf").open("a") as file:
            file.writelines(f"{key} = '{value}'\n" for key, value in {**own, **settings}.items())
        self.start()

    def run(self, command: list[str | Path]) -> str:
        done = subprocess.run(command, capture_output=True, text=True, check=False, **self.as_owner)
        if done.returncode:
            raise RuntimeError(done.stdout + done.stderr)
        return str(done.stdout)

    def start(self, option: int = 0, value: int = 0) -> None:
        """The postmaster first gives `prctl` that option, if there is one."""
        prctl = ctypes.CDLL(None).prctl

        def prepare() -> None:
            prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
            prctl(option, value, 0, 0, 0)

        with (self.folder / "log").open("a") as log:
            self.postmaster = subprocess.Popen(
                [self.programs / "postgres", "-D", self.data],
                stderr=log,
                preexec_fn=prepare,  # noqa: PLW1509
                **self.as_owner,
            )
        until(self._is_up)

    def _is_up(self) -> bool:
        if self.postmaster.poll() is not None:
            raise RuntimeError(self.log())
        try:
            self.connect().close()
        except psycopg.OperationalError:
            return False
        return True

    def stop(self, how: signal.Signals = signal.SIGINT) -> None:
        self.postmaster.send_signal(how)
        self.postmaster.wait(120)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop(signal.SIGQUIT)
        shutil.rmtree(self.folder)

    def connect(
        self, settings: Mapping[str, str] | None = None, database: str = "postgres"
    ) -> Connection:
        options = " ".join(f"-c {key}={value}" for key, value in (settings or {}).items())
        return psycopg.connect(
            host=str(self.folder),
            user="postgres",
            dbname=database,
            options=options,
            autocommit=True,
            prepare_threshold=None,
        )

    def log(self) -> str:
        return (self.folder / "log").read_text(errors="replace")

    def processes(self, name: str) -> list[int]:
        """Those of this cluster that run the program of that name."""
        return running(name, self.postmaster.pid)
