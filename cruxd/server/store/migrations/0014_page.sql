-- A word of a post is lasting. Any other is there only while the title or the status line has it.
ALTER TABLE words ADD COLUMN lasting BOOLEAN NOT NULL DEFAULT FALSE;

-- The threads whose posts were written before posts were indexed. SQL cannot split them into words,
-- so the server works through this table. It has done the posts up to the event `indexed_to`.
CREATE TABLE unindexed (
    account BIGINT NOT NULL,
    item BIGINT NOT NULL,
    indexed_to BIGINT NOT NULL,
    PRIMARY KEY (account, item)
);
INSERT INTO unindexed SELECT account, id, 0 FROM items;

CREATE INDEX runs_died ON runs (account, item) WHERE ending = 'died';
CREATE INDEX items_open_by_update ON items (account, updated_at)
    WHERE state NOT IN ('done', 'dropped');

-- A cookie was enough for these sessions, and browsers have sent it to other ports of the machine.
DELETE FROM sessions WHERE signed_in;
