-- How many threads leads have filed in a project since a human last spoke there.
CREATE TABLE filings (
    account BIGINT NOT NULL REFERENCES accounts,
    project TEXT NOT NULL,
    unheard INTEGER NOT NULL,
    PRIMARY KEY (account, project)
);
