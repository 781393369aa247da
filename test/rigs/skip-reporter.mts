import type { Reporter, TestModule } from 'vitest/node';

/** Stands between a skipped suite's name and the reason, which is how the reason leaves the worker. */
export const SKIP_MARK = ' - skipped, ';

/** Ends the output with the suites that did not run, so that a green run is not taken for a full one. */
export class SkipReporter implements Reporter {
  onTestRunEnd(modules: readonly TestModule[]): void {
    const suitesByReason = new Map<string, string[]>();
    for (const module of modules) {
      for (const test of module.children.allTests('skipped')) {
        const [name, reason] = test.fullName.split(SKIP_MARK);
        if (!reason) continue;
        suitesByReason.set(reason, [...(suitesByReason.get(reason) ?? []), `${name} (${module.relativeModuleId})`]);
      }
    }
    if (!suitesByReason.size) console.log('No suite was skipped.');
    for (const [reason, suites] of suitesByReason) {
      console.log(
        `Skipped, ${reason}\n${suites
          .sort()
          .map((suite) => `  - ${suite}\n`)
          .join('')}`,
      );
    }
  }
}
