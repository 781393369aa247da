// The files of a lasting sandbox, through a BusyBox helper that sees nothing else of its container.

import { randomUUID } from 'node:crypto';
import path from 'node:path';
import { Writable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { pack } from 'tar-stream';
import { UserError } from '../../../schema/errors';
import type { SandboxEntry } from '../../../schema/sandboxes';
import { containerPathOf } from '../../analysis/paths';
import type { CollectedFile } from '../../engine/runtime/places';
import type { RuntimeContext } from '../../engine/runtime/runtime';
import type { SandboxCollectRequest, SandboxEdit, SandboxFiles, SandboxSearch } from '../../engine/runtime/sandboxes';
import { ignore } from '../../system/async';
import { quoteForShell } from '../../system/quote';
import { Mirror } from './mirror';
import { type Input, inputOf, runScript, type Tools, wordFor } from './tools';

const REFUSALS = {
  out: "leads out of the sandbox's project folder",
  link: 'is a link, or lies behind one that leads nowhere',
  missing: 'does not exist in the sandbox',
  notFile: 'is not a file',
  notFolder: 'is not a folder',
  blocked: 'cannot be written: a file is in the way of its folder, or that is read-only',
  changed: 'has changed meanwhile, so nothing was written. Try again',
  pattern: 'is not an extended regular expression. To find it as it is, set "literal"',
};

/** A script answers with a line: `ok` before its data, or a refusal. `resolve` sets `real`, and `there` to as much as exists. */
const FUNCTIONS = `refuse() { printf '%s\\n%s' "$1" "$asked"; exit 0; }
resolve() {
  asked=$1 there=$top/$1 rest=
  while [ ! -e "$there" ] && [ ! -L "$there" ]; do rest=/\${there##*/}$rest there=\${there%/*}; done
  there=$(realpath "$there" 2>/dev/null && echo x) || refuse out; there=\${there%?x}
  case $there/ in "$top"/*) real=$there$rest ;; *) refuse out ;; esac
  [ -e "$there" ] || refuse link
}`;

/** On Docker the helper is root, and what it makes must belong to the sandbox's user. */
const OWNING = `own() { chown "$owner" "$1" 2>/dev/null || :; }
make() { [ -d "$1" ] || { make "\${1%/*}" && mkdir -m 755 "$1" && own "$1"; }; }`;

const NOT_ENTERED = `-type d '(' -name node_modules -o -name .git ')' -prune`;

export class ToolFiles implements SandboxFiles {
  readonly #top: string;

  constructor(
    readonly context: RuntimeContext,
    readonly tools: () => Promise<Tools>,
  ) {
    this.#top = containerPathOf(context.workspace);
  }

  async collect(
    { passedOver, ledger, ...request }: SandboxCollectRequest,
    signal: AbortSignal,
  ): Promise<CollectedFile[]> {
    const { workspace, stateFolder } = this.context;
    const [root, owner] = [this.#top, { uid: 0, gid: 0 }];
    const mirror = new Mirror({
      tools: await this.tools(),
      roots: [root],
      owner,
      isRoot: false,
      isSandbox: true,
      ledger,
      stateFolder,
    });
    const layout = { root, workdir: root, mounted: passedOver.map(containerPathOf), folders: [] };
    return mirror
      .filesFor(layout, { mounts: [], itemsAt: async () => [] })
      .collect({ ...request, paths: [workspace] }, { signal, activity: ignore });
  }

  async read(file: string, { offset, bytes }: { offset: number; bytes: number }, signal: AbortSignal) {
    const script = `resolve ${quoteForShell(file)}; [ -e "$real" ] || { echo ok; exit; }
[ -f "$real" ] || refuse notFile; [ -r "$real" ] || exit; echo ok; stat -c '%s %a' "$real"
tail -c +${offset + 1} "$real" 2>/dev/null | head -c ${bytes}`;
    const answer = await this.#ask(script, signal);
    if (!answer.length) return undefined;
    const [line, data] = splitLine(answer);
    const [size, mode = ''] = line.split(' ');
    return { data, size: Number(size), executable: (Number.parseInt(mode, 8) & 0o100) !== 0 };
  }

  /** The new files wait in a folder on the same volume, so that each takes one rename, which can be undone. */
  async edit(edits: SandboxEdit[], signal: AbortSignal): Promise<void> {
    const archive = pack();
    for (const [index, { content }] of edits.entries())
      if (content) archive.entry({ name: `new${index}`, mode: 0o644 }, content);
    const steps = [OWNING, ...edits.map(checkOf), ...edits.map(moveOf), 'undo=; echo ok'];
    archive.entry({ name: 'steps' }, steps.join('\n'));
    archive.finalize();
    const script = `resolve .; stage=$top/.swage-${randomUUID()}.tmp; undo=; trap 'eval "$undo"; rm -rf "$stage"' EXIT
mkdir "$stage" && cd "$stage" && tar -xf - && owner=$(stat -c %u:%g "$top") && . ./steps`;
    await this.#ask(script, signal, inputOf(await buffer(archive)));
  }

  async list({ path: folder, depth, limit }: Parameters<SandboxFiles['list']>[0], signal: AbortSignal) {
    const describe = `-exec stat -c '%f %s %n//' {} +`;
    const script = `resolve ${quoteForShell(folder)}; [ -e "$real" ] || refuse missing; [ -d "$real" ] || refuse notFolder
cd "$real" && echo ok && find . -mindepth 1 -maxdepth ${depth} ${NOT_ENTERED} ${describe} -o ${describe} 2>/dev/null | sort -k 3 | head -n ${limit}`;
    const records = (await this.#ask(script, signal)).toString().matchAll(/^([0-9a-f]+) (\d+) \.\/(.*)\/\/$/gm);
    return [...records].map(([, hex = '', size, name = '']): SandboxEntry => {
      const kind = kindOf(Number.parseInt(hex, 16));
      return { path: path.posix.join(folder, name), kind, bytes: kind === 'folder' ? 0 : Number(size) };
    });
  }

  async search(request: SandboxSearch, signal: AbortSignal) {
    const { pattern, path: start, literal, ignoreCase, fileName, limit, longestLine } = request;
    const grep = `grep -Hns${literal ? 'F' : 'E'}${ignoreCase ? 'i' : ''} -e ${quoteForShell(pattern)}`;
    const named = fileName ? `-name ${quoteForShell(fileName)}` : '';
    const script = `asked=${quoteForShell(pattern)}; echo | ${grep} >/dev/null 2>&1; [ $? -lt 2 ] || refuse pattern
resolve ${quoteForShell(start)}; [ -e "$real" ] || refuse missing; cd "$top" && echo ok && from=.\${real#"$top"} &&
find "$from" ! -path "$from" ${NOT_ENTERED} -o -type f ${named} -exec ${grep} {} + 2>/dev/null | cut -c -${longestLine * 4} | head -n ${limit * 2}`;
    const lines = (await this.#ask(script, signal)).toString().matchAll(/^\.\/([^\n]*?):(\d+):([^\n]*)/gm);
    // BusyBox prints the matches in binary files too.
    return [...lines]
      .map(([, file = '', line, text = '']) => ({ path: file, line: Number(line), text: text.slice(0, longestLine) }))
      .filter(({ text }) => !/[^\P{Cc}\t\r\f]/u.test(text))
      .slice(0, limit);
  }

  async #ask(script: string, signal: AbortSignal, input?: Input): Promise<Buffer> {
    const chunks: Buffer[] = [];
    const output = new Writable({ write: (chunk, _, done) => void (chunks.push(chunk) && done()) });
    const top = `top=${wordFor(this.#top)}; top=\${PWD%/}\${top#.}`;
    await runScript(await this.tools(), `${top}\n${FUNCTIONS}\n${script}`, { input, output, signal });
    const [status, data] = splitLine(Buffer.concat(chunks));
    if (status === 'ok') return data;
    throw new UserError(`"${data}" ${REFUSALS[status as keyof typeof REFUSALS] ?? 'cannot be reached in the sandbox'}`);
  }
}

function checkOf({ path: file, content, executable, expected }: SandboxEdit, index: number): string {
  const staged = `new${index}`;
  return [
    `resolve ${quoteForShell(file)}; to${index}=$real`,
    'if [ -z "$rest" ]; then [ -f "$real" ] || refuse notFile; there=$(dirname "$real"); fi',
    '[ -d "$there" ] && [ -w "$there" ] || refuse blocked',
    expected === '' && '[ ! -e "$real" ] || refuse changed',
    expected && `[ "$(sha256sum <"$real")" = '${expected}  -' ] || refuse changed`,
    !content && '[ ! -L "$top/$asked" ] || refuse link',
    content && `[ ! -e "$real" ] || chmod "$(stat -c %a "$real")" ${staged}; own ${staged}`,
    content && executable !== undefined && `chmod a${executable ? '+' : '-'}x ${staged}`,
  ]
    .filter(Boolean)
    .join('\n');
}

function moveOf({ content }: SandboxEdit, index: number): string {
  const [to, old] = [`"$to${index}"`, `old${index}`];
  const putAside = `[ ! -e ${to} ] || { mv ${to} ${old} && undo='mv ${old} ${to}; '$undo; } || exit`;
  if (!content) return putAside;
  return `${putAside}\nmake "\${to${index}%/*}" && mv new${index} ${to} && undo='rm -f ${to}; '$undo || exit`;
}

function splitLine(bytes: Buffer): [line: string, rest: Buffer] {
  const end = bytes.indexOf('\n');
  return [bytes.subarray(0, end).toString(), bytes.subarray(end + 1)];
}

function kindOf(mode: number): SandboxEntry['kind'] {
  if (mode >> 12 === 4) return 'folder';
  if (mode >> 12 === 10) return 'link';
  return mode & 0o100 ? 'executable' : 'file';
}
