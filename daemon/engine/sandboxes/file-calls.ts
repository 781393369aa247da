// The calls that read and edit files in a sandbox.

import { EXIT_NOT_FOUND, UserError } from '../../../schema/errors';
import type { Request, Result } from '../../../schema/protocol';
import type { SandboxContent } from '../../../schema/sandboxes';
import { isText } from './git-diff';
import { editsOf } from './patch';
import { projectPathOf } from './paths';
import type { Sandbox } from './sandbox';

const READS = { writes: false };
const LONGEST_CHARACTER = 4;
const LONGEST_LINE = 500;

export function contentOf(bytes: Buffer): SandboxContent {
  return isText(bytes)
    ? { encoding: 'utf8', content: bytes.toString() }
    : { encoding: 'base64', content: bytes.toString('base64') };
}

export async function read(
  sandbox: Sandbox,
  { path, offset, maxBytes }: Request<'sandbox.read'>,
  signal: AbortSignal,
): Promise<Result<'sandbox.read'>> {
  const file = projectPathOf(sandbox.uses.workspace, path);
  const { masks } = sandbox.uses;
  // Only once the sandbox is in use are its secrets known.
  const found = await sandbox.use(async () => {
    const before = Math.min(offset, masks.margin);
    const range = { offset: offset - before, bytes: before + maxBytes + masks.margin };
    const around = await sandbox.site.files.read(file, range, signal);
    return around && { ...around, before };
  }, READS);
  if (!found) throw new UserError(`"${path}" does not exist in the sandbox`, { exitCode: EXIT_NOT_FOUND });
  const asked = found.data.subarray(found.before, found.before + maxBytes);
  const isCut = offset + asked.length < found.size;
  // A text that is cut within a character is still a text.
  const ends = Array.from({ length: isCut ? LONGEST_CHARACTER : 1 }, (_, less) => asked.length - less);
  const length = ends.find((end) => end > 0 && isText(asked.subarray(0, end))) ?? asked.length;
  return {
    ...contentOf(masks.hideIn(found.data, found.before, found.before + length)),
    size: found.size,
    end: offset + length,
    isWhole: !offset && !isCut,
  };
}

export async function write(
  sandbox: Sandbox,
  { path, content, encoding, executable }: Request<'sandbox.write'>,
  signal: AbortSignal,
): Promise<null> {
  const edit = {
    path: projectPathOf(sandbox.uses.workspace, path),
    content: Buffer.from(content, encoding),
    executable,
  };
  await editing(sandbox, () => sandbox.site.files.edit([edit], signal), signal);
  return null;
}

export function patch(
  sandbox: Sandbox,
  request: Request<'sandbox.patch'>,
  signal: AbortSignal,
): Promise<Result<'sandbox.patch'>> {
  const { files } = sandbox.site;
  const action = async () => {
    const edits = await editsOf(request.patch, { workspace: sandbox.uses.workspace, files }, signal);
    await files.edit(edits, signal);
    return { paths: edits.map(({ path }) => path) };
  };
  return editing(sandbox, action, signal);
}

export async function list(
  sandbox: Sandbox,
  { path, depth, limit }: Request<'sandbox.files'>,
  signal: AbortSignal,
): Promise<Result<'sandbox.files'>> {
  const asked = { path: projectPathOf(sandbox.uses.workspace, path), depth, limit: limit + 1 };
  const entries = await sandbox.use(() => sandbox.site.files.list(asked, signal), READS);
  return { entries: entries.slice(0, limit), isWhole: entries.length <= limit };
}

export async function search(
  sandbox: Sandbox,
  request: Request<'sandbox.search'>,
  signal: AbortSignal,
): Promise<Result<'sandbox.search'>> {
  const { workspace, masks } = sandbox.uses;
  const { pattern, fileName, limit } = request;
  if (`${pattern}${fileName}`.includes('\0')) throw new UserError('a pattern cannot hold a NUL');
  const asked = { ...request, path: projectPathOf(workspace, request.path), limit: limit + 1 };
  const find = () => sandbox.site.files.search({ ...asked, longestLine: LONGEST_LINE + masks.margin }, signal);
  const found = await sandbox.use(find, READS);
  const startOf = (line: string) => masks.hideIn(Buffer.from(line), 0, Buffer.byteLength(line.slice(0, LONGEST_LINE)));
  const matches = found.slice(0, limit).map((match) => ({ ...match, text: startOf(match.text).toString() }));
  return { matches, isWhole: found.length <= limit };
}

function editing<T>(sandbox: Sandbox, action: () => Promise<T>, signal: AbortSignal): Promise<T> {
  return sandbox.use(() => sandbox.inTurn(action, signal), { writes: true });
}
