import type { Command } from 'commander';
import { addCacheCommands } from './cache-commands';
import type { Context } from './context';
import { addDaemonCommands } from './daemon-commands';
import { addHistoryCommands } from './history-commands';
import { addProjectCommands } from './project-commands';
import { addSandboxCommands } from './sandbox-commands';
import { addServiceCommands } from './service-commands';

export function addOtherCommands(program: Command, context: Context): void {
  for (const add of [
    addProjectCommands,
    addServiceCommands,
    addSandboxCommands,
    addHistoryCommands,
    addCacheCommands,
    addDaemonCommands,
  ])
    add(program, context);
}
