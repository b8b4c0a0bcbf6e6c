-- +goose Up
-- One host leaves all of this empty, and the partial indexes cost it nothing.
ALTER TABLE sandboxes ADD COLUMN node TEXT; -- its owner; '' while it waits for one
ALTER TABLE sandboxes ADD COLUMN epoch BIGINT NOT NULL DEFAULT 0;
ALTER TABLE sandboxes ADD COLUMN save TEXT; -- JSON; set only while it is at rest in the bucket
ALTER TABLE sandboxes ADD COLUMN team TEXT NOT NULL DEFAULT '';
ALTER TABLE sandboxes ADD COLUMN phase TEXT NOT NULL DEFAULT ''; -- how it is listed; '' for not at all
ALTER TABLE sandboxes ADD COLUMN cpus DOUBLE PRECISION NOT NULL DEFAULT 0;
ALTER TABLE sandboxes ADD COLUMN memory_bytes BIGINT NOT NULL DEFAULT 0;
ALTER TABLE sandboxes ADD COLUMN disk_bytes BIGINT NOT NULL DEFAULT 0;
CREATE INDEX sandboxes_by_node ON sandboxes (node) WHERE node IS NOT NULL;
CREATE INDEX sandboxes_by_team ON sandboxes (team, created_at, id) WHERE phase <> '';
CREATE INDEX sandboxes_by_phase ON sandboxes (team, phase, created_at, id) WHERE phase <> '';

CREATE TABLE sandbox_marks (
    mark       TEXT NOT NULL, -- a digest of something that a list can be filtered by
    created_at BIGINT NOT NULL,
    sandbox_id TEXT NOT NULL REFERENCES sandboxes (id) ON DELETE CASCADE,
    PRIMARY KEY (mark, created_at, sandbox_id)
);
CREATE INDEX marks_by_sandbox ON sandbox_marks (sandbox_id);

CREATE TABLE members (
    id          TEXT PRIMARY KEY,
    role        TEXT NOT NULL,
    name        TEXT NOT NULL,
    address     TEXT NOT NULL,
    state       TEXT NOT NULL,
    lease_until BIGINT NOT NULL, -- Unix milliseconds, by the database's clock
    details     TEXT NOT NULL    -- JSON
);

CREATE TABLE reservations (
    id         TEXT PRIMARY KEY,
    team       TEXT NOT NULL,
    expires_at BIGINT NOT NULL, -- Unix milliseconds, by the database's clock
    details    TEXT NOT NULL    -- JSON
);
CREATE INDEX reservations_by_team ON reservations (team);

CREATE TABLE shared (
    name     TEXT PRIMARY KEY,
    revision BIGINT NOT NULL,
    value    BYTEA -- sealed; NULL once withdrawn
);
CREATE INDEX shared_by_revision ON shared (revision);

CREATE TABLE shared_revision (latest BIGINT NOT NULL);
INSERT INTO shared_revision (latest) VALUES (0);
