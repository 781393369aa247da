import { parse } from 'protobufjs';

/** The part of BuildKit's status message that a log needs. */
const Status = parse(`syntax = "proto3";
  message Time { int64 seconds = 1; }
  message Step { string digest = 1; string name = 3; bool cached = 4; Time started = 5; }
  message Output { bytes bytes = 4; }
  message Status { repeated Step steps = 1; repeated Output outputs = 3; }`).root.lookupType('Status');

interface Decoded {
  steps: { digest: string; name: string; cached: boolean; started: unknown }[];
  outputs: { bytes: Uint8Array }[];
}

/** Turns BuildKit's progress messages into a line for each step, and what the steps print. */
export function traceWriter(output: (data: Uint8Array) => void): (base64: string) => void {
  const told = new Set<string>();
  return (base64) => {
    const { steps, outputs } = Status.decode(Buffer.from(base64, 'base64')) as unknown as Decoded;
    for (const { digest, name, cached, started } of steps) {
      if (!started || told.has(digest) || name.startsWith('[internal]')) continue;
      told.add(digest);
      output(Buffer.from(`${name}${cached ? ' (cached)' : ''}\n`));
    }
    for (const { bytes } of outputs) output(bytes);
  };
}
