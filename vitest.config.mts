import { defineConfig } from 'vitest/config';
import { SkipReporter } from './test/rigs/skip-reporter.mts';

// Tests wait for events, so these limits only end one that hangs.
const limits = { testTimeout: 120_000, hookTimeout: 120_000 };

export default defineConfig({
  test: {
    globalSetup: 'test/rigs/compiled-code.mts',
    reporters: ['default', new SkipReporter()],
    projects: [
      {
        test: {
          name: 'core',
          include: ['test/**/*.test.ts'],
          exclude: ['test/{editor,restarts}/**'],
          // Much of a container test is waiting, so it takes four to keep two cores busy.
          maxWorkers: 4,
          isolate: false,
          ...limits,
        },
      },
      {
        // An editor and its browser take the whole machine.
        test: {
          name: 'editor',
          include: ['test/editor/**/*.test.ts'],
          sequence: { groupOrder: 1 },
          maxWorkers: 1,
          testTimeout: 300_000,
          hookTimeout: 300_000,
        },
      },
      {
        // These take the engine and the cluster away, so nothing may run beside them.
        test: {
          name: 'restarts',
          include: ['test/restarts/**/*.test.ts'],
          sequence: { groupOrder: 2 },
          maxWorkers: 1,
          ...limits,
        },
      },
    ],
  },
});
