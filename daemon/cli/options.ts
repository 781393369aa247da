import { type Command, InvalidArgumentError } from 'commander';
import { DURATION, durationMs, SIZE } from '../../schema/units';
import type { CallerOptions, Context } from './context';

export interface CommonOptions extends CallerOptions {
  filter?: string[];
  exclude?: string[];
  json?: boolean;
}

const collect = (value: string, before: string[] = []) => [...before, value];

export function withJson(command: Command): Command {
  return command.option('--json', 'print the result as one JSON document');
}

export function withCaller(command: Command): Command {
  return command
    .option('--env <name>', 'the environment that containers run in')
    .option('--set <NAME=value>', 'a value for a variable that the build file refers to', collect);
}

export function withSelection(command: Command): Command {
  return withCaller(withJson(command))
    .option('-f, --filter <key=value...>', 'only those with these labels')
    .option('-e, --exclude <key=value...>', 'not those with these labels, nor their dependents');
}

export function selectionOf(context: Context, names: string[] | undefined, options: CommonOptions) {
  return { caller: context.caller(options), names, filter: options.filter, exclude: options.exclude };
}

export function wholeNumber(text: string): number {
  if (!/^\d+$/.test(text)) throw new InvalidArgumentError('It takes a whole number.');
  return Number(text);
}

export function duration(text: string): string {
  if (!DURATION.test(text) || !durationMs(text))
    throw new InvalidArgumentError('It takes a duration such as 30s or 1h30m.');
  return text;
}

export function size(text: string): string {
  if (!SIZE.test(text)) throw new InvalidArgumentError('It takes a size such as 512Mi or 2Gi.');
  return text;
}
