"""What `pip install .` installs: the wheel's files, its types, its command, and the manual's examples."""

import doctest
import inspect
import os
import re
import signal
import subprocess
import sys
import sysconfig
import tarfile
from importlib.metadata import distribution
from pathlib import Path

import pytest
import requests

import ziplake
from driver import PATIENCE, USERS, Ziplake, wait_until
from python_package import ROOT, run_program
from python_package import lake as lake
from python_package import shop as shop

SCRIPT = Path(sysconfig.get_path("scripts")) / "ziplake"


@pytest.fixture
def command(tmp_path):
    command = Ziplake(tmp_path)
    command.program = [SCRIPT]
    return command


def test_the_wheel_is_abi3_and_holds_one_engine_and_the_present_sources():
    installed = distribution("ziplake")
    assert re.search(r"^Tag: cp310-abi3-", installed.read_text("WHEEL"), re.M)
    assert installed.version == ziplake.__version__
    assert [file.name for file in installed.files if file.locate().stat().st_size > 10_000_000] == ["_ziplake.abi3.so"]
    sources = [file for file in (ROOT / "services/python/ziplake").iterdir() if file.is_file()]
    assert {"py.typed", "_ziplake.pyi"} <= {file.name for file in sources}
    for file in sources:
        assert installed.locate_file(f"ziplake/{file.name}").read_text() == file.read_text(), "run .ci/wheel again"


def test_the_source_distribution_has_all_that_the_build_reads(tmp_path):
    subprocess.run([sys.executable, "-m", "maturin", "sdist", "--out", tmp_path], cwd=ROOT, check=True)
    with tarfile.open(*tmp_path.glob("*.tar.gz")) as archive:
        archive.extractall(tmp_path, filter="data")
    unpacked = tmp_path / f"ziplake-{ziplake.__version__}"
    subprocess.run(["cargo", "tree", "--locked", "--offline"], cwd=unpacked, check=True, stdout=subprocess.DEVNULL)
    folders = "crates/*/src", "crates/lake/columns/src", "services/*/src", "services/api/console"
    needed = [file for folder in folders for file in ROOT.glob(f"{folder}/**/*.*") if file.suffix in (".rs", ".js")]
    # The Rust API is the one crate that the package does without.
    needed = [file.relative_to(ROOT) for file in needed if not file.is_relative_to(ROOT / "crates/ziplake")]
    needed += ["LICENSE", "README.md", "services/python/ziplake/py.typed", "services/python/ziplake/_ziplake.pyi"]
    assert [file for file in needed if not (unpacked / file).exists()] == []


def test_pandas_and_polars_are_optional_and_the_command_starts_without_pyarrow(lake):
    program = """
        import sys

        class Without:
            def find_spec(self, name, *_):
                if name in ("numpy", "pandas", "polars"):
                    raise ModuleNotFoundError(name)

        sys.meta_path.insert(0, Without())
        import ziplake.__main__
        print("pyarrow" in sys.modules)
        lake = ziplake.open()
        lake.ingest("users", [{"id": 1, "tier": "gold"}], key="id", at="2025-03-01")
        print(lake.join([{"id": 1, "at": "2025-03-02"}], "users", time_column="at").to_list()[0]["tier"])
    """
    assert run_program(program) == ["False", "gold"]


def test_mypy_checks_a_program_of_a_user(tmp_path):
    program = """
from datetime import date
from pathlib import Path

import polars
import ziplake

lake: ziplake.Warehouse = ziplake.open(Path("warehouse"))
lake.ingest("users", polars.DataFrame({"id": [1]}), key="id", at=date(2025, 3, 1))
lake.ingest("users", [{"id": 1}], key=["id"], grain="day")
lake.ingest("users", [Path("a.csv"), Path("b.csv")])
frame: polars.DataFrame = lake.join(lake.scan("users"), ["users"], time_column="at", on={"users": "id"}).to_polars()
tiers = [row["tier"] for row in lake.sql("SELECT $1 AS tier", ["gold"])]
lake.get("users", 1)["tier"]  # wrong
lake.ingest("users", "a.csv", grain="week")  # wrong
lake.join(frame, "users")  # wrong
count: int = lake.history("users", 1)  # wrong
"""
    (tmp_path / "user.py").write_text(program)
    mypy = [sys.executable, "-m", "mypy", "--strict", "--cache-dir", ROOT / "target/mypy-user", "user.py"]
    printed = subprocess.run(mypy, cwd=tmp_path, capture_output=True, text=True).stdout
    wrong = [number for number, line in enumerate(program.splitlines(), 1) if line.endswith("# wrong")]
    assert [int(number) for number in re.findall(r"^user.py:(\d+): error", printed, re.M)] == wrong, printed


def test_the_stub_is_that_of_the_native_module(tmp_path):
    (tmp_path / "mypy.ini").write_text("[mypy]\nignore_missing_imports = True\nfollow_imports = skip\n")
    stubtest = [sys.executable, "-m", "mypy.stubtest", "--mypy-config-file", "mypy.ini", "ziplake._ziplake"]
    checked = subprocess.run(stubtest, cwd=tmp_path, capture_output=True, text=True)
    assert checked.returncode == 0, checked.stdout


def test_all_that_is_public_has_a_docstring():
    public = [getattr(ziplake, name) for name in ziplake.__all__]
    public += [member for owner in public for name, member in vars(owner).items() if not name.startswith("_")]
    assert [item for item in public if not inspect.cleandoc(item.__doc__ or "")] == []


def test_the_example_of_the_module(lake):
    assert doctest.testmod(ziplake).failed == 0


def test_the_examples_of_the_manual(lake):
    page = (ROOT / "docs/guides/python.md").read_text()
    # A fence would count as the end of the output before it.
    examples = doctest.DocTestParser().get_doctest(re.sub(r"^```.*", "", page, flags=re.M), {}, "python.md", None, 0)
    failed, attempted = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE).run(examples)
    assert (failed, attempted) == (0, page.count("\n>>> "))


@pytest.mark.parametrize(
    ("words", "code"),
    [
        (["get", USERS, 1, "-o", "json"], 0),
        (["sql", "SELECT 'ü'", "-o", "csv"], 0),
        (["--version"], 0),
        (["get", "--help"], 0),
        (["get", "shop.nothing", 1], 1),
        (["ingest", "new", ROOT / "examples/users.jsonl"], 1),
        (["ingest", USERS, os.fsdecode(b"\xff.csv")], 1),
        (["get", "--nothing"], 2),
        (["get", USERS, 9], 3),
    ],
)
def test_the_command_answers_as_the_binary_does(shop, command, tmp_path, words, code):
    ours, binary = command.run(*words), Ziplake(tmp_path).run(*words)
    assert (ours.returncode, ours.stdout, ours.stderr) == (code, binary.stdout, binary.stderr)


def test_the_module_is_the_command_too(shop, command):
    command.program = [sys.executable, "-m", "ziplake"]
    assert command.run("ingest", USERS, "-", "--at", "2025-03-20", stdin=b"id,tier\n8,new\n").returncode == 0
    assert shop.scan(USERS, where="id = 8", select="tier").to_list() == [{"tier": "new"}]
    assert b"Usage: ziplake " in command("--help")


def start(command, *words):
    def as_in_a_terminal():
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([SCRIPT, *words], env=command.environment, preexec_fn=as_in_a_terminal, **pipes)


@pytest.mark.parametrize(("end", "code"), [("Ctrl-C", -signal.SIGINT), ("a closed pipe", 0)])
def test_the_command_ends_quietly(shop, command, end, code):
    with start(command, "sql", "SELECT * FROM generate_series(1, 1000000000000000)", "-o", "csv") as process:
        try:
            assert process.stdout.readline() == b"value\n"
            if end == "Ctrl-C":
                process.send_signal(signal.SIGINT)
            else:
                process.stdout.close()
            assert (process.wait(PATIENCE), process.stderr.read()) == (code, b"")
        finally:
            process.kill()


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_the_command_serves_and_stops_well(shop, command, tmp_path, stop):
    with start(command, "serve", "--listen", "127.0.0.1:0") as server:
        try:
            url = server.stdout.readline().decode().removeprefix("listening on ").strip()
            wait_until(lambda: requests.get(f"{url}/readyz", timeout=PATIENCE).ok)
            assert requests.get(f"{url}/api/v1/tables/{USERS}/row?key=1", timeout=PATIENCE).json()["tier"] == "gold"
            assert requests.get(f"{url}/console/main.js", timeout=PATIENCE).ok
            server.send_signal(stop)
            assert server.wait(PATIENCE) == 0
            assert b"Traceback" not in server.stderr.read()
        finally:
            server.kill()
