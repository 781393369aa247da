// What a file of `tools/` is written with. Every answer is bounded, since it ends up in a model's context.
import type { ToolAnnotations } from '@modelcontextprotocol/sdk/types.js';
import { closest, distance } from 'fastest-levenshtein';
import * as z from 'zod';
import type { Caller, Method, Params, Result } from '../../schema/protocol';
import type { Connection } from '../client/connection';
import { abortable } from '../system/async';

/** One call's way to the daemon. */
export interface Context {
  caller(environment?: string): Caller;
  call: Connection['call'];
  connect(): Promise<Connection>;
  /** The daemon stops what was asked on it when it closes. */
  connectApart(): Promise<Connection>;
  /** Aborts when the client withdraws the call. */
  signal: AbortSignal;
}

export interface Tool<Input = unknown> {
  name: string;
  description: string;
  annotations?: ToolAnnotations;
  input: z.ZodType<Input>;
  /** What it throws is a tool error, and what it gives is sent as JSON. */
  act(input: Input, context: Context): Promise<object>;
}

export const READ_ONLY: ToolAnnotations = { readOnlyHint: true, openWorldHint: false };

/** For work that is of no use once nobody waits for its answer. */
export async function callWhileWanted<M extends Method>(
  context: Context,
  method: M,
  params: Params<M>,
): Promise<Result<M>> {
  const connection = await context.connectApart();
  try {
    context.signal.throwIfAborted();
    return await abortable(connection.call(method, params), context.signal);
  } finally {
    connection.close();
  }
}

/** A client that has only run out of patience still wants the work done. */
export function isCalledOff({ signal }: Context): boolean {
  return signal.aborted && !/time(d )?out/i.test(String(signal.reason));
}

/** A tool refuses an input that it does not know, since passing over `dryRun` would do what nobody asked for. */
export function tool<Shape extends z.ZodRawShape>(
  definition: Omit<Tool<z.output<z.ZodObject<Shape, z.core.$strict>>>, 'input'> & { input: Shape },
): Tool {
  const known = Object.keys(definition.input);
  const input = z.strictObject(definition.input, {
    error: (issue) => (issue.code === 'unrecognized_keys' ? refusalOf(issue.keys, known) : undefined),
  });
  return { ...definition, input };
}

function refusalOf(unknown: string[], known: string[]): string {
  const sentences = unknown.map((name) => {
    const meant = likeliest(name, known);
    return `There is no input ${JSON.stringify(name)}.${meant ? ` Did you mean "${meant}"?` : ''}`;
  });
  return `${sentences.join(' ')} This tool takes ${known.join(', ') || 'none'}.`;
}

/** Also finds `environment` for `env`, and `keepGoing` for `keep_going`. */
function likeliest(name: string, known: string[]): string | undefined {
  if (name.length < 3 || !known.length) return undefined;
  const nearest = closest(name, known);
  return known.find((each) => each.startsWith(name)) ?? (distance(name, nearest) <= 2 ? nearest : undefined);
}
