-- Only the owner may lift such a hold. It is not known who placed the older ones, so they count too.
ALTER TABLE changes ADD COLUMN held_by_owner BOOLEAN NOT NULL DEFAULT TRUE;
