import { defineConfig } from 'vitest/config';
import { SkipReporter } from './test/rigs/skip-reporter.mts';

// Tests wait for events, so these limits only end one that hangs.
const limits = { testTimeout: 120_000, hookTimeout: 120_000 };
const editorLimits = { testTimeout: 300_000, hookTimeout: 300_000 };
const EDITOR_ON_DOCKER = 'test/editor/run.test.ts';

// No test may ask the machine that it runs on for cloud credentials.
process.env.AWS_EC2_METADATA_DISABLED = 'true';

export default defineConfig({
  test: {
    globalSetup: 'test/rigs/compiled-code.mts',
    reporters: ['default', new SkipReporter()],
    projects: [
      {
        test: {
          name: 'core',
          include: ['test/**/*.test.ts'],
          exclude: ['test/{bench,editor,restarts,windows}/**'],
          // Much of a container test is waiting, so it takes four to keep two cores busy.
          maxWorkers: 4,
          isolate: false,
          ...limits,
        },
      },
      {
        // Chromium drops its requests when Docker makes a network, so no window opens beside a test that uses Docker.
        test: {
          name: 'editor',
          include: ['test/editor/**/*.test.ts'],
          exclude: [EDITOR_ON_DOCKER],
          sequence: { groupOrder: 1 },
          // Otherwise containers.test.ts uses Docker too.
          maxWorkers: process.env.SWAGE_QUICK === '1' ? 2 : 1,
          ...editorLimits,
        },
      },
      {
        test: {
          name: 'editor on Docker',
          include: [EDITOR_ON_DOCKER],
          sequence: { groupOrder: 2 },
          ...editorLimits,
        },
      },
      {
        test: {
          name: 'windows',
          include: ['test/windows/**/*.test.ts'],
          sequence: { groupOrder: 3 },
          maxWorkers: 1,
          ...limits,
        },
      },
      {
        // These take the engine and the cluster away, so nothing may run beside them.
        test: {
          name: 'restarts',
          include: ['test/restarts/**/*.test.ts'],
          sequence: { groupOrder: 4 },
          maxWorkers: 1,
          ...limits,
        },
      },
    ],
  },
});
