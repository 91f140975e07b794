// The server's replies, as far as the console reads them; docs/reference/api.md describes them.
// Only tsc reads this file.

/** Whatever a component may render. */
type Children = import("preact").ComponentChildren;

declare namespace Api {
  /** An integer that a double cannot hold is a bigint. Decimals and times are strings. */
  type Value = null | boolean | number | bigint | string | Value[] | { [field: string]: Value };
  type Row = Record<string, Value>;
  type Severity = "failing" | "warning" | "note" | "ok";

  interface Column {
    name: string;
    type: string;
  }

  interface Session {
    token: string | null;
    read: string[];
    write: string[];
    hide: string[];
    now: string;
    version: string;
  }

  interface Overview {
    now: string;
    as_of: string;
    error: string | null;
    worker: "running" | "none" | "unknown";
    tables: TableHealth[];
    sources: SourceHealth[];
  }

  interface Problem {
    severity: Severity;
    kind: string;
    message: string;
  }

  interface TableHealth {
    table: string;
    severity: Severity;
    problems: Problem[];
    failure: { job: string; error: string; since: string; attempts: number; next_try: string } | null;
    versions: number;
    bytes: number;
    pending_events: number;
    pending_since: string | null;
    rejected: number;
    reordered_events: number;
    last_commit: string | null;
    watermark: string | null;
    source: { name: string } | null;
    may_write: boolean;
  }

  interface SourceHealth {
    source: string;
    kind: string | null;
    state: string;
    severity: Severity;
    cause: string | null;
    failing_since: string | null;
    next_try: string | null;
    complete_through: string | null;
    lag_seconds: number | null;
    lag_records: number | null;
    parked: { table: string; cause: string }[];
    loading: { table: string; rows: number; share: number | null }[];
  }

  interface Status {
    table: string;
    key: string[];
    columns: Column[];
    rules: Record<string, string>;
    events: number;
    trigger: "variance" | "commits" | "off";
    trigger_commits: number;
    threshold: number;
    min_files: number;
    target_file_bytes: number;
    partitions: Partition[];
    log_partitions: Partition[];
    due: DueJob[];
  }

  interface Partition {
    partition: string;
    files: number;
    small_files: number;
    indexed_files: number;
    bytes: number;
    file_sizes: number[];
    deviation: number;
    commits: number;
  }

  interface DueJob {
    job: string;
    table: string;
    partition: string | null;
    reason: string;
  }

  interface Job extends DueJob {
    finished: string;
    files_in: number;
    files_out: number;
    rows: number;
    reordered_events: number;
    bytes_written: number;
    seconds: number;
  }

  interface Advice {
    columns: { column: string; index: string | null; reason: string }[];
    present: string;
    sort: string | null;
    reason: string;
  }

  interface Version {
    row: Row;
    committed: string | null;
    late: boolean;
    deleted: boolean;
    deleted_late: boolean;
  }

  interface Timeline {
    total: number;
    offset: number;
    found: number | null;
    previous: Version | null;
    versions: Version[];
    index: [number, string][];
  }

  interface Result {
    columns: Column[];
    rows: Row[];
  }
}
