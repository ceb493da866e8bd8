CREATE INDEX items_closed_with_branch ON items (account, updated_at)
    WHERE state IN ('done', 'dropped') AND branch IS NOT NULL;
