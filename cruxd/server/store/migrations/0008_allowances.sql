-- What the owner has let one thread's runs reach or use, beyond their host's configuration.
CREATE TABLE allowances (
    item BIGINT PRIMARY KEY REFERENCES items,
    account BIGINT NOT NULL,
    allowance TEXT NOT NULL              -- JSON: its hosts and its tools
);
