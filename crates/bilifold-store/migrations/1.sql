-- Times are Unix milliseconds. Digests are 16 bytes. Every `body` is a zstd frame, or else plain JSON text.

-- Tells the search index whether it still belongs to this file. A new value makes it start again.
CREATE TABLE edition (id BLOB NOT NULL);
INSERT INTO edition VALUES (randomblob(16));

-- The history tree, shared by all conversations. Rows are never reused, so the index can follow them.
CREATE TABLE steps (
    row INTEGER PRIMARY KEY AUTOINCREMENT,
    id BLOB NOT NULL UNIQUE,
    parent INTEGER,
    lineage BLOB NOT NULL,
    exact BLOB NOT NULL,
    results BLOB NOT NULL,
    tokens INTEGER NOT NULL,
    first_ref INTEGER NOT NULL,
    refs INTEGER NOT NULL,
    at INTEGER NOT NULL
);
CREATE INDEX steps_by_lineage ON steps (lineage);

-- A step's messages as a JSON array, byte for byte, but for the long values that are in `texts`.
CREATE TABLE messages (step INTEGER PRIMARY KEY, format TEXT NOT NULL, body BLOB NOT NULL);
CREATE TABLE texts (row INTEGER PRIMARY KEY, digest BLOB NOT NULL UNIQUE, body BLOB NOT NULL);
CREATE TABLE cuts (
    step INTEGER NOT NULL,
    offset INTEGER NOT NULL,
    text INTEGER NOT NULL,
    PRIMARY KEY (step, offset)
) WITHOUT ROWID;

-- Hidden rounds and the prefixes that thinking is bound to.
CREATE TABLE replies (after INTEGER NOT NULL, id BLOB NOT NULL, body BLOB NOT NULL, PRIMARY KEY (after, id)) WITHOUT ROWID;

CREATE TABLE conversations (
    row INTEGER PRIMARY KEY AUTOINCREMENT,
    session TEXT NOT NULL,
    agent TEXT NOT NULL,
    named INTEGER NOT NULL,
    parent TEXT,
    host TEXT,
    directory TEXT,
    title TEXT NOT NULL,
    opening BLOB NOT NULL,
    lineage BLOB NOT NULL,
    head INTEGER,
    steps INTEGER NOT NULL,
    created INTEGER NOT NULL,
    updated INTEGER NOT NULL,
    revision INTEGER NOT NULL,
    state TEXT NOT NULL
);
CREATE INDEX conversations_by_session ON conversations (session, agent);
CREATE INDEX unnamed_by_lineage ON conversations (lineage) WHERE NOT named;

-- Every step that was ever on a conversation's path. A step goes only when nothing holds it.
CREATE TABLE holds (step INTEGER NOT NULL, conversation INTEGER NOT NULL, PRIMARY KEY (step, conversation)) WITHOUT ROWID;

CREATE TABLE blocks (conversation INTEGER NOT NULL, number INTEGER NOT NULL, body BLOB NOT NULL, UNIQUE (conversation, number));

-- Only the newest blocks have one.
CREATE TABLE working_sets (conversation INTEGER NOT NULL, number INTEGER NOT NULL, body BLOB NOT NULL, UNIQUE (conversation, number));

CREATE TABLE calls (
    conversation INTEGER NOT NULL,
    number INTEGER NOT NULL,
    at INTEGER NOT NULL,
    purpose TEXT NOT NULL,
    plain INTEGER,
    read INTEGER,
    written INTEGER,
    output INTEGER,
    view_tokens INTEGER NOT NULL,
    host_tokens INTEGER NOT NULL,
    steps INTEGER NOT NULL,
    window INTEGER NOT NULL,
    read_price REAL NOT NULL,
    write_price REAL NOT NULL,
    output_price REAL NOT NULL,
    cache_break TEXT NOT NULL,
    PRIMARY KEY (conversation, number)
) WITHOUT ROWID;

CREATE TABLE orders (row INTEGER PRIMARY KEY AUTOINCREMENT, conversation INTEGER NOT NULL, body TEXT NOT NULL);

-- Replies that a client may go on from without sending their history again.
CREATE TABLE continuations (id TEXT PRIMARY KEY, after INTEGER NOT NULL, body BLOB NOT NULL);

-- What refusals have taught us. `upstream` is a digest, since a URL can hold a key.
CREATE TABLE models (
    upstream BLOB NOT NULL,
    model TEXT NOT NULL,
    at INTEGER NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (upstream, model)
);
