from pyiceberg.catalog import load_catalog

catalog = load_catalog("ziplake", type="rest", uri="http://127.0.0.1:8181/iceberg")
at = "2025-03-10T00:00:00+00:00"
rows = catalog.load_table("shop.users").scan(f"valid_from <= '{at}' AND valid_to > '{at}'").to_arrow()
