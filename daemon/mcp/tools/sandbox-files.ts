import * as z from 'zod';
import { formatSize } from '../../../schema/units';
import { pageOf, startOf } from '../bounds';
import { line, maxBytes, sandbox } from '../inputs';
import { recounted } from '../recount';
import { callWhileWanted, READ_ONLY, tool } from '../tool';

/** The most that the daemon reads at once. */
const LARGEST_FILE = 8 * 2 ** 20;
/** `grep` would take `\d` for the letter, and find the wrong lines. */
const UNKNOWN_ESCAPE = /\\(?![sSwWbB])[A-Za-z]/;

const path = z.string().min(1).describe('From the top of the project, or absolute as the sandbox prints it.');
const EDITS = { destructiveHint: true, openWorldHint: false };

// An edit is brief and is not stopped halfway, so withdrawing its call has no effect.
export const sandboxFileTools = [
  tool({
    name: 'sandbox_read',
    description:
      'Reads lines of a text file in a sandbox. Secrets show as `***`, so change such a file with `sandbox_patch`.',
    annotations: READ_ONLY,
    input: { sandbox, path, line, maxBytes: maxBytes.default(32_768) },
    async act({ sandbox: name, path, line, maxBytes }, context) {
      const request = { caller: context.caller(), name, path, maxBytes: LARGEST_FILE };
      const { content, encoding, size, isWhole } = await callWhileWanted(context, 'sandbox.read', request);
      if (!isWhole || encoding !== 'utf8')
        throw new Error(
          `"${path}" (${formatSize(size)}) is not UTF-8 text of at most ${formatSize(LARGEST_FILE)}. Look at it with \`sandbox_exec\``,
        );
      return pageOf(content, line, maxBytes);
    },
  }),
  tool({
    name: 'sandbox_write',
    description: 'Creates or replaces a text file in a sandbox, and makes the folders above it.',
    annotations: { ...EDITS, idempotentHint: true },
    input: {
      sandbox,
      path,
      content: z.string().max(LARGEST_FILE / 4),
      executable: z.boolean().optional().describe('Default: as the file was.'),
    },
    async act({ sandbox: name, ...file }, { call, caller }) {
      await call('sandbox.write', { caller: caller(), name, ...file });
      return { path: file.path, bytes: Buffer.byteLength(file.content) };
    },
  }),
  tool({
    name: 'sandbox_patch',
    description: 'Edits, creates or deletes text files in a sandbox by a unified diff. It applies whole or not at all.',
    annotations: EDITS,
    input: {
      sandbox,
      patch: z
        .string()
        .min(1)
        .max(LARGEST_FILE / 4)
        .describe(
          'For each file `--- a/path` and `+++ b/path`, from the top of the project or `/dev/null`, then hunks such as `@@ -7,3 +7,4 @@`. Context must match exactly, but line numbers and counts may be off.',
        ),
    },
    async act({ sandbox: name, patch }, { call, caller }) {
      const { items, truncated } = startOf(
        (await call('sandbox.patch', { caller: caller(), name, patch: recounted(patch) })).paths,
      );
      return { paths: items, truncated };
    },
  }),
  tool({
    name: 'sandbox_files',
    description:
      'Lists a folder of a sandbox. It does not enter a `node_modules` or `.git` below it. If the list is `truncated`, ask for less.',
    annotations: READ_ONLY,
    input: { sandbox, path: path.default('.'), depth: z.int().min(1).max(100).default(1) },
    async act({ sandbox: name, ...folder }, context) {
      const { entries, isWhole } = await callWhileWanted(context, 'sandbox.files', {
        caller: context.caller(),
        name,
        ...folder,
      });
      const { items, truncated } = startOf(
        entries.map(({ path, kind, bytes }) => ({ path, kind, bytes: kind === 'folder' ? undefined : bytes })),
        isWhole,
      );
      return { entries: items, truncated };
    },
  }),
  tool({
    name: 'sandbox_search',
    description:
      'Finds lines in the text files of a sandbox, and gives the first 500 characters of each. It does not enter a `node_modules` or `.git` below `path`. If the list is `truncated`, narrow the search.',
    annotations: READ_ONLY,
    input: {
      sandbox,
      pattern: z.string().min(1).describe('An extended regular expression, as for `grep -E`.'),
      path: path.default('.'),
      fileName: z
        .string()
        .min(1)
        .regex(/^[^/]*$/, 'This is for the name alone, such as "*.ts". Give the folder as "path"')
        .optional()
        .describe("A glob for the file's name, such as `*.ts`."),
      literal: z.boolean().optional().describe('Take the pattern as plain text.'),
      ignoreCase: z.boolean().optional(),
      limit: z.int().min(1).max(500).default(50),
    },
    async act({ sandbox: name, ...search }, context) {
      const unknown = search.literal
        ? undefined
        : search.pattern.match(/\\./g)?.find((each) => UNKNOWN_ESCAPE.test(each));
      if (unknown)
        throw new Error(`\`grep -E\` has no ${unknown}. Use a class such as [0-9] or [[:space:]], or set "literal"`);
      const { matches, isWhole } = await callWhileWanted(context, 'sandbox.search', {
        caller: context.caller(),
        name,
        ...search,
      });
      const { items, truncated } = startOf(matches, isWhole);
      return { matches: items, truncated };
    },
  }),
];
