-- The words of each thread's title and text, in hex: those that start with w are from w to w || 'g'.
CREATE TABLE words (
    account BIGINT NOT NULL,
    item BIGINT NOT NULL,
    word TEXT NOT NULL,
    PRIMARY KEY (item, word)
);
CREATE INDEX words_by_start ON words (account, word, item);

CREATE INDEX items_by_project_and_state ON items (account, project, state, id);

-- How many of its threads are open.
ALTER TABLE projects ADD COLUMN open INTEGER NOT NULL DEFAULT 0;
UPDATE projects SET open = (
    SELECT count(*) FROM items
    WHERE account = projects.account AND project = slug AND state NOT IN ('done', 'dropped')
);
