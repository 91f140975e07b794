"""Spark and Flink on this machine, set up from the recipes in deploy/."""

import json
import os
import queue
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
EXTENSIONS = "spark.sql.extensions"
# These JVMs are short-lived: the optimising compiler and a concurrent collector would cost more than they save.
# With one compiler tier, the default code cache is too small for all that Spark generates.
LEAN_JVM = [
    "-XX:TieredStopAtLevel=1",
    "-XX:ReservedCodeCacheSize=240m",
    "-XX:+UseSerialGC",
    "-Djava.net.preferIPv4Stack=true",
    "-Dfile.encoding=UTF-8",
]


def recipe(name, url="", warehouse=""):
    text = (ROOT / "deploy" / name).read_text()
    return text.replace("http://127.0.0.1:8181", url).replace("/srv/warehouse", str(warehouse))


def statements(script):
    return [statement.strip() for statement in script.split(";") if statement.strip()]


def settings(text):
    return dict(line.split(maxsplit=1) for line in text.splitlines())


def class_path(engine, *more_jars):
    jars = sorted((ROOT / "target/jars" / engine).glob("*.jar"))
    assert jars, "no jars: run `mvn -f tests/interop/pom.xml validate`"
    return os.pathsep.join(map(str, [*jars, *more_jars]))


def spark_options(folder, *more_jars):
    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
    return {
        EXTENSIONS: settings(recipe("spark/rest.conf"))[EXTENSIONS],
        "spark.driver.extraClassPath": class_path("spark", *more_jars),
        "spark.driver.extraJavaOptions": " ".join(LEAN_JVM),
        "spark.driver.host": "127.0.0.1",
        "spark.log.level": "ERROR",
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.warehouse.dir": str(folder),
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
    }


def start_spark(folder, *more_jars):
    from pyspark.sql import SparkSession

    return SparkSession.builder.master("local[2]").config(map=spark_options(folder, *more_jars)).getOrCreate()


def spark_submit(folder, conf, job, *arguments):
    """Runs a job of deploy/spark/jobs in a JVM of its own, and gives what it prints."""
    import pyspark

    properties = folder / "spark.conf"
    properties.write_text(conf + "".join(f"{key} {value}\n" for key, value in spark_options(folder).items()))
    program = Path(pyspark.__file__).with_name("bin") / "spark-submit"
    command = [program, "--master", "local[2]", "--properties-file", properties, ROOT / "deploy/spark/jobs" / job]
    environment = os.environ | {"SPARK_HOME": str(program.parents[1])}
    result = subprocess.run([*command, *arguments], env=environment, capture_output=True, text=True, timeout=900)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


class Spark:
    """A session of its own in the shared JVM, so that each test's catalog can be named `ziplake`."""

    def __init__(self, jvm, conf):
        self.session = jvm.newSession()
        # Outside a query, Spark looks catalogs up in the settings of the thread's active session.
        self.session._jvm.org.apache.spark.sql.SparkSession.setActiveSession(self.session._jsparkSession)
        for key, value in settings(conf).items():
            if key != EXTENSIONS:
                self.session.conf.set(key, value)

    def sql(self, script):
        """Runs each statement, and gives the rows of the last."""
        results = [self.session.sql(statement).toArrow().to_pylist() for statement in statements(script)]
        return results[-1]


def output_lines(process):
    """A queue of the lines that the process prints, with an empty string at their end."""
    lines = queue.Queue()

    def read():
        for line in process.stdout:
            lines.put(line)
        lines.put("")

    threading.Thread(target=read, daemon=True).start()
    return lines


class Flink:
    def __init__(self, process, log):
        self.process, self.log, self.lines = process, log, output_lines(process)

    def submit(self, script):
        self.process.stdin.writelines(json.dumps(statement) + "\n" for statement in statements(script))
        self.process.stdin.flush()

    def assert_running(self):
        assert self.process.poll() is None, f"Flink stopped:\n{self.log.read_text()}"

    def next_row(self):
        """None at the end of a query."""
        line = self.lines.get(timeout=300)
        assert line, f"Flink stopped:\n{self.log.read_text()}"
        return json.loads(line)

    def sql(self, script):
        self.submit(script)
        return list(iter(self.next_row, None))


@contextmanager
def start_flink(folder, *more_jars):
    log = folder / "flink.log"
    runner = Path(__file__).with_name("FlinkSql.java")
    # Flink's own scripts open these to its serializer.
    opens = [f"--add-opens=java.base/java.{package}=ALL-UNNAMED" for package in ("lang", "nio", "util")]
    jars = class_path("flink", *more_jars)
    command = ["java", *LEAN_JVM, *opens, "-Xmx1g", f"-Djava.io.tmpdir={folder}", "-cp", jars, runner]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "encoding": "utf-8"}
    with log.open("w") as errors, subprocess.Popen(command, stderr=errors, **pipes) as process:
        try:
            yield Flink(process, log)
        finally:
            process.kill()
