"""A second workload: 400,000 uuid keys with 60 columns, then 10 batches of 20,000 skewed changes.

Its ratios are held against the standard workload's targets.
"""

from dataset import Dataset
from generate import accounts
from measure import Options
from workload import compare


def run(options: Options) -> None:
    sizes = [options.scaled(20_000, 20)] * 10
    data = Dataset(options, "wide", options.scaled(400_000, 800), sizes, accounts, skewed=True)
    compare(data, [name for name in options.beside if name in ("delta", "duckdb")])
