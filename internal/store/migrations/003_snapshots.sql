-- +goose Up
CREATE TABLE snapshots (
    id      TEXT PRIMARY KEY,
    name    TEXT NOT NULL UNIQUE,
    details TEXT NOT NULL -- JSON
);
