import type { EndPhase } from '../../../schema/reports';

const BRAND = Symbol.for('swage.TaskEnd');

/** Ends a task in a phase of its choice. It is also the reason that an abort signal carries. */
export class TaskEnd extends Error {
  readonly [BRAND] = true;

  constructor(
    readonly phase: EndPhase,
    message: string,
    readonly exitCode?: number,
  ) {
    super(message);
  }
}

/** Not `instanceof`: each runtime's bundle has its own copy of the class. */
export function isTaskEnd(error: unknown): error is TaskEnd {
  return error instanceof Error && BRAND in error;
}
