"""The table of `bloom` in an object store: a whole `ziplake get` with sidecars and with `--no-index`."""

from bloom import build
from measure import Options, require
from report import print_target
from s3.lookup import NO_DISK_CACHE, medians, print_medians
from s3.store import Traffic, running

LOOKUPS = 9


def run(options: Options) -> None:
    with running(options.folder) as store:
        ziplake = store.table("bloom")
        keys = build(options, ziplake)[:LOOKUPS]

        def get(key: int, *flags: str) -> Traffic:
            store.take()
            require(ziplake("get", key, *NO_DISK_CACHE, *flags).records[0]["id"] == key, f"wrong row for {key}")
            return store.take()

        indexed, plain = medians([get(key) for key in keys]), medians([get(key, "--no-index") for key in keys])

    print(f"Medians of {LOOKUPS} random keys, each in a new process without a disk cache.\n")
    print_medians({"`get`": indexed, "`get --no-index`": plain})
    print_target("Bytes without sidecars / with them", plain[1] / indexed[1], least=10)
