import type { Diagnostic } from './reports';

/** A foreseeable failure. Its message is written for the user and is shown without a stack. */
export class UserError extends Error {
  readonly exitCode: number;
  readonly diagnostics: Diagnostic[];

  constructor(
    message: string,
    { exitCode = 1, diagnostics = [] }: { exitCode?: number; diagnostics?: Diagnostic[] } = {},
  ) {
    super(message);
    this.exitCode = exitCode;
    this.diagnostics = diagnostics;
  }
}

export const EXIT_NOT_FOUND = 127;
export const EXIT_INTERRUPTED = 130;

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** The `code` of a system error, such as `ENOENT`. */
export function codeOf(error: unknown): string | undefined {
  return (error as { code?: string } | undefined)?.code;
}
