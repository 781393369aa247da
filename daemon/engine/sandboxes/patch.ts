import { applyPatch, parsePatch, type StructuredPatch } from 'diff';
import { messageOf, UserError } from '../../../schema/errors';
import { formatSize } from '../../../schema/units';
import { sha256 } from '../../system/hash';
import type { SandboxEdit, SandboxFiles } from '../runtime/sandboxes';
import { isText } from './git-diff';
import { projectPathOf } from './paths';

const LARGEST_FILE = 8 * 2 ** 20;
const NO_FILE = '/dev/null';

/** What a unified diff makes of the sandbox's files. It writes nothing. */
export async function editsOf(
  text: string,
  { workspace, files }: { workspace: string; files: Pick<SandboxFiles, 'read'> },
  signal: AbortSignal,
): Promise<SandboxEdit[]> {
  const [seen, touched] = [new Map<string, SandboxEdit>(), new Set<SandboxEdit>()];
  const stateOf = async (path: string) => {
    const known = seen.get(path);
    if (known) return known;
    const found = await files.read(path, { offset: 0, bytes: LARGEST_FILE }, signal);
    if (found && (found.size > LARGEST_FILE || !isText(found.data)))
      throw refusal(`${path} is not a text file of at most ${formatSize(LARGEST_FILE)}`);
    const state: SandboxEdit = {
      path,
      content: found?.data,
      executable: found?.executable,
      expected: found ? sha256(found.data) : '',
    };
    return seen.set(path, state).get(path) ?? state;
  };
  for (const part of partsOf(text)) {
    const [from, to] = namesOf(part).map((name) => name && projectPathOf(workspace, name));
    const [source, target] = [from ? await stateOf(from) : undefined, to ? await stateOf(to) : undefined];
    const isNew = part.hunks.length > 0 && part.hunks.every(({ oldLines }) => !oldLines);
    if (source && !source.content && !isNew) throw refusal(`${from} does not exist in the sandbox`);
    if (target?.content && target !== source) throw refusal(`${to} exists already`);
    const patched = patchedText(source?.content?.toString() ?? '', part, from ?? to ?? '');
    if (!target && patched && part.hunks.length) throw refusal(`${from} holds more than the patch deletes`);
    if (target) {
      const executable = part.newMode ? part.newMode === '100755' : source?.executable;
      touched.add(Object.assign(target, { content: Buffer.from(patched), executable }));
    }
    if (source && source !== target && !part.isCopy) touched.add(Object.assign(source, { content: undefined }));
  }
  return [...touched];
}

function partsOf(text: string): StructuredPatch[] {
  let parts: StructuredPatch[];
  try {
    parts = parsePatch(text);
  } catch (error) {
    throw refusal(`it is no unified diff: ${messageOf(error)}`);
  }
  if (!parts.length || parts.some(({ oldFileName, newFileName }) => !oldFileName || !newFileName))
    throw refusal('it is no unified diff. Each file needs a "--- a/path" and a "+++ b/path" line before its hunks');
  const isUnfit = ({ isBinary, oldMode, newMode }: StructuredPatch) =>
    isBinary || [oldMode, newMode].some((mode) => mode && !mode.startsWith('100'));
  if (parts.some(isUnfit) || /^GIT binary patch$/m.test(text)) throw refusal('it changes a binary file or a link');
  const empty = parts.find(({ hunks, isGit }) => !hunks.length && !isGit);
  if (empty) throw refusal(`it has no hunk for ${empty.newFileName}`);
  return parts;
}

function namesOf({ oldFileName = '', newFileName = '', isCreate, isDelete, isGit }: StructuredPatch) {
  const from = isCreate || oldFileName === NO_FILE ? undefined : oldFileName;
  const to = isDelete || newFileName === NO_FILE ? undefined : newFileName;
  const hasPrefixes = (from?.startsWith('a/') ?? true) && (to?.startsWith('b/') ?? true);
  const [source, target] = [from, to].map((name) => (hasPrefixes ? name?.slice(2) : name));
  // Only git's form renames. Otherwise the first name is that of an old copy, such as `x.orig`.
  return [source && target && !isGit ? target : source, target];
}

function patchedText(text: string, part: StructuredPatch, path: string): string {
  const patched = applyPatch(text, part);
  if (patched !== false) return patched;
  const failing = part.hunks.findIndex(
    (_, at) => applyPatch(text, { ...part, hunks: part.hunks.slice(0, at + 1) }) === false,
  );
  throw refusal(`hunk ${failing + 1} of ${path} does not match the file. Read it again`);
}

function refusal(why: string): UserError {
  return new UserError(`the patch was not applied, because ${why}`);
}
