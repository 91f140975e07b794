"""PyIceberg's side of `planning`: `plan_files.py WAREHOUSE TABLE CONDITION` prints the seconds and the files.

It keeps manifests in a cache for the life of a process, so each plan gets a new one. Imports are off the clock.
"""

import json
import sys
import time

# PyIceberg would import these during the plan.
import pyiceberg.avro.decoder_fast
import pyiceberg.io.pyarrow  # noqa: F401
from pyiceberg.catalog.sql import SqlCatalog


def main() -> None:
    warehouse, table, condition = sys.argv[1:]
    catalog = SqlCatalog("ziplake", uri=f"sqlite:///{warehouse}/catalog.db")
    start = time.perf_counter()
    tasks = list(catalog.load_table(table).scan(condition, selected_fields=("id",)).plan_files())
    print(json.dumps({"seconds": time.perf_counter() - start, "files": [task.file.file_path for task in tasks]}))


if __name__ == "__main__":
    main()
