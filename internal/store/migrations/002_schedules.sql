-- +goose Up
CREATE TABLE schedules (
    id         TEXT PRIMARY KEY,
    name       TEXT UNIQUE,
    sandbox_id TEXT NOT NULL REFERENCES sandboxes (id) ON DELETE CASCADE,
    created_at BIGINT NOT NULL, -- Unix nanoseconds
    next_at    BIGINT NOT NULL, -- Unix seconds
    runs       BIGINT NOT NULL, -- the number of the latest run
    details    TEXT NOT NULL    -- JSON
);
CREATE INDEX schedules_by_sandbox ON schedules (sandbox_id);

CREATE TABLE schedule_runs (
    schedule_id TEXT NOT NULL REFERENCES schedules (id) ON DELETE CASCADE,
    number      BIGINT NOT NULL,
    state       TEXT NOT NULL,
    details     TEXT NOT NULL, -- JSON
    dropped     BIGINT NOT NULL DEFAULT 0,
    output      BYTEA,
    PRIMARY KEY (schedule_id, number)
);
