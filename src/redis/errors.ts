/** Redis did not answer in time, or refused. It never holds a password. */
export class RedisError extends Error {
  override readonly name = 'RedisError';
  readonly code = 'SENTINEL_REDIS';
  /** True if a write was sent and no answer came, so that it may or may not have happened. */
  readonly mayHaveApplied: boolean;

  constructor(message: string, mayHaveApplied = false) {
    super(mayHaveApplied ? `${message}; the write may have been applied` : message);
    this.mayHaveApplied = mayHaveApplied;
  }
}

/** The shared rules were not at `ifVersion`, and nothing was written. */
export class VersionConflictError extends Error {
  override readonly name = 'VersionConflictError';
  readonly code = 'SENTINEL_VERSION_CONFLICT';
  /** The version that is stored, or 0 if there is none. */
  readonly version: number;

  constructor(expected: number, version: number) {
    super(`The shared rules are at version ${version}, not ${expected}; nothing was written`);
    this.version = version;
  }
}
