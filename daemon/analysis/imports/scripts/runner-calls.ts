// Root scripts that only hand over to a task runner, as `"build": "turbo run build"` does.

const CALL = /^(?:(?:npx|bunx|pnpm(?: exec)?|yarn) )?(turbo|swage)(?: (?:run|watch))?( [^&|;<>`$()]*)$/;
/** They change how Turborepo shows or schedules tasks, but not which run. */
const HARMLESS =
  /^--(continue|parallel|concurrency=|ui=|log-\w+=|output-logs=|no-daemon|color|no-color|summarize|cache-dir=)/;

/**
 * Undefined for a script that does more than call Turborepo or Swage. `tasks` is set if the call means all packages'
 * tasks of those names, and nothing else.
 */
export function runnerCallOf(script: string): { tasks?: string[] } | undefined {
  const [, runner, rest = ''] = CALL.exec(script.trim().replace(/\s+/g, ' ')) ?? [];
  if (!runner) return undefined;
  const words = rest.split(' ').filter((word) => word && !HARMLESS.test(word));
  return words.length && words.every((word) => /^\w[\w:.-]*$/.test(word)) ? { tasks: words } : {};
}
