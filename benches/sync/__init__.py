"""`ziplake sync` on a real PostgreSQL, beside the database's own clients and Debezium."""
