CREATE TABLE IF NOT EXISTS videos (
  id text PRIMARY KEY,
  -- NULL is a tombstone: the row stays, so that its version keeps an older write out.
  policy jsonb,
  version bigint NOT NULL
);
