/** Something that an operator should know, and that stopped nothing. */
export class Warning {
  constructor(
    /** A stable name for the cause, such as `unknownField`. */
    readonly code: string,
    readonly message: string,
    /** The error behind it, if there was one. */
    readonly cause?: unknown,
  ) {}

  toString(): string {
    return this.message;
  }
}
