-- A sign-in link, which becomes a session, under a new secret, when a browser uses it.
CREATE TABLE sessions (
    hash TEXT PRIMARY KEY,
    account BIGINT NOT NULL REFERENCES accounts,
    signed_in BOOLEAN NOT NULL,
    expires_at DOUBLE PRECISION NOT NULL
);
