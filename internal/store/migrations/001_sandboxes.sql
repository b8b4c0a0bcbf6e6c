-- +goose Up
CREATE TABLE sandboxes (
    id         TEXT PRIMARY KEY,
    name       TEXT UNIQUE,
    state      TEXT NOT NULL,
    created_at BIGINT NOT NULL, -- Unix nanoseconds
    details    TEXT NOT NULL    -- JSON
);
