-- +goose Up
CREATE TABLE teams (
    name       TEXT PRIMARY KEY,
    created_at BIGINT NOT NULL, -- Unix nanoseconds
    limits     TEXT NOT NULL    -- JSON
);

CREATE TABLE team_keys (
    id      TEXT PRIMARY KEY,
    team    TEXT NOT NULL REFERENCES teams (name),
    sha256  TEXT NOT NULL UNIQUE, -- of the key, in hex
    details TEXT NOT NULL         -- JSON
);
