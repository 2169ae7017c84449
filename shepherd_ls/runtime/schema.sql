-- Store format 2. Paths are blobs because a file name need not be UTF-8.

-- Snapshots and live state, by content.
CREATE TABLE blobs (digest TEXT PRIMARY KEY, data BLOB NOT NULL);

-- A layer's files are in layers/<id>/; its manifest is its rows of `entries`.
CREATE TABLE layers (
    id TEXT PRIMARY KEY,
    entries INTEGER NOT NULL,
    bytes INTEGER NOT NULL,
    created REAL NOT NULL
) WITHOUT ROWID;

CREATE TABLE entries (
    layer TEXT NOT NULL,
    path BLOB NOT NULL,
    kind TEXT NOT NULL,
    mode INTEGER NOT NULL,
    size INTEGER NOT NULL,
    ignored INTEGER NOT NULL,
    PRIMARY KEY (layer, path)
) WITHOUT ROWID;

-- The user's files as last frozen, and what that scan saw in each folder.
CREATE TABLE frozen (area BLOB PRIMARY KEY, snapshot TEXT NOT NULL);

CREATE TABLE scans (
    area BLOB NOT NULL,
    folder BLOB NOT NULL,
    seen BLOB NOT NULL,
    PRIMARY KEY (area, folder)
);

-- A fork inherits its parent's steps up to `forked_at` without copying them.
-- `details` is JSON, which trace/details.py describes.
CREATE TABLE runs (
    id TEXT PRIMARY KEY,
    parent TEXT,
    forked_at INTEGER,
    head INTEGER,
    status TEXT NOT NULL,
    created REAL NOT NULL,
    updated REAL NOT NULL,
    details TEXT NOT NULL
);

CREATE TABLE steps (
    run TEXT NOT NULL,
    n INTEGER NOT NULL,
    id TEXT NOT NULL,
    parent INTEGER,
    kind TEXT NOT NULL,
    time REAL NOT NULL,
    base TEXT NOT NULL,
    snapshot TEXT NOT NULL,
    live TEXT NOT NULL,
    payload TEXT NOT NULL,
    PRIMARY KEY (run, n)
);

-- Requests to a run's owner from any process. trace/mail.py has the kinds.
CREATE TABLE mail (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    run TEXT NOT NULL,
    kind TEXT NOT NULL,
    body TEXT NOT NULL
);

-- A write to the workspace that has begun. Its row goes in the commit that records its step.
CREATE TABLE journal (id TEXT PRIMARY KEY, plan BLOB NOT NULL);
