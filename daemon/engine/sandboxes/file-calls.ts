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
  const found = await sandbox.use(() => sandbox.site.files.read(file, { offset, bytes: maxBytes }, signal), READS);
  if (!found) throw new UserError(`"${path}" does not exist in the sandbox`, { exitCode: EXIT_NOT_FOUND });
  const isCut = offset + found.data.length < found.size;
  // A text that is cut within a character is still a text.
  const ends = Array.from({ length: isCut ? LONGEST_CHARACTER : 1 }, (_, less) => found.data.length - less);
  const data = found.data.subarray(
    0,
    ends.find((end) => end > 0 && isText(found.data.subarray(0, end))),
  );
  return {
    ...contentOf(sandbox.uses.masks.hideIn(data)),
    size: found.size,
    end: offset + data.length,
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
  const found = await sandbox.use(() => sandbox.site.files.search(asked, signal), READS);
  const matches = found.slice(0, limit).map((match) => ({ ...match, text: masks.hide(match.text) }));
  return { matches, isWhole: found.length <= limit };
}

function editing<T>(sandbox: Sandbox, action: () => Promise<T>, signal: AbortSignal): Promise<T> {
  return sandbox.use(() => sandbox.inTurn(action, signal), { writes: true });
}
