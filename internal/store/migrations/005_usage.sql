-- +goose Up
-- These outlive their sandboxes.
CREATE TABLE usage_sandboxes (
    id     TEXT PRIMARY KEY,
    name   TEXT NOT NULL,
    labels TEXT NOT NULL -- JSON
);

-- A row is one sandbox's stay in one state, within one day. One daemon writes it, as totals.
CREATE TABLE usage_spans (
    sandbox            TEXT NOT NULL,
    began_at           BIGINT NOT NULL, -- Unix nanoseconds
    ended_at           BIGINT NOT NULL,
    team               TEXT NOT NULL,
    state              TEXT NOT NULL,
    seconds            DOUBLE PRECISION NOT NULL,
    quiet_seconds      DOUBLE PRECISION NOT NULL,
    cpu_seconds        DOUBLE PRECISION NOT NULL,
    memory_gib_hours   DOUBLE PRECISION NOT NULL,
    disk_gib_hours     DOUBLE PRECISION NOT NULL,
    charge             DOUBLE PRECISION NOT NULL,
    peak_memory_bytes  BIGINT NOT NULL,
    peak_disk_bytes    BIGINT NOT NULL,
    sent_bytes         BIGINT NOT NULL,
    received_bytes     BIGINT NOT NULL,
    cpus               DOUBLE PRECISION NOT NULL,
    memory_bytes       BIGINT NOT NULL,
    asked_cpus         DOUBLE PRECISION NOT NULL,
    asked_memory_bytes BIGINT NOT NULL,
    timeout_ms         BIGINT NOT NULL,
    resume             TEXT NOT NULL, -- JSON: the counters at ended_at. Empty once the sandbox has gone.
    PRIMARY KEY (sandbox, began_at)
);
CREATE INDEX usage_spans_by_time ON usage_spans (began_at, sandbox);
CREATE INDEX usage_spans_by_team ON usage_spans (team, began_at);

CREATE TABLE uptimes (
    host     TEXT NOT NULL,
    began_at BIGINT NOT NULL, -- Unix nanoseconds
    seen_at  BIGINT NOT NULL,
    serving  BIGINT NOT NULL, -- 0 or 1
    closed   BIGINT NOT NULL, -- 1 if it ended in order
    PRIMARY KEY (host, began_at)
);
