-- The columns of `entries` are made from `entry`, which comes last so that a search need not read it.
CREATE TABLE entries (
    id TEXT PRIMARY KEY, kind TEXT, app TEXT, version TEXT, experiment TEXT, host TEXT, date TEXT, added TEXT,
    tag TEXT, words TEXT, shape TEXT, digest TEXT, metric TEXT, entry TEXT NOT NULL
);
-- This index covers most searches, so they need not read the table.
CREATE INDEX latest ON entries (date, added, id, kind, app, version, experiment, host, tag, words, shape);
CREATE INDEX same_content ON entries (digest);
CREATE TABLE parts (id TEXT PRIMARY KEY, document BLOB NOT NULL, content BLOB NOT NULL);
