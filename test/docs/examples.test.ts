import fs from 'node:fs';
import path from 'node:path';
import { Command } from 'commander';
import { describe, expect, it } from 'vitest';
import { parse } from 'yaml';
import type { Context } from '../../daemon/cli/context';
import { addOtherCommands } from '../../daemon/cli/other-commands';
import { addRunCommands } from '../../daemon/cli/run-commands';
import manifest from '../../package.json';
import { buildFile } from '../../schema/build-file';
import { formatDiagnostic } from '../../schema/reports';
import { settings } from '../../schema/settings';
import { analysisOf } from '../rigs/analysis';
import { tempFolder, writeFiles } from '../rigs/files';

const ROOT = path.resolve(import.meta.dirname, '../..');
const FENCE = /^```(\w*)\n(.*?)^```$/gms;

const read = (file: string) => fs.readFileSync(path.join(ROOT, file), 'utf8');
const filesIn = (folder: string, pattern: RegExp) =>
  fs
    .readdirSync(path.join(ROOT, folder), { recursive: true, encoding: 'utf8' })
    .filter((name) => pattern.test(name))
    .map((name) => `${folder}/${name}`);

const PAGES = ['README.md', ...filesIn('docs', /\.md$/)];

/** What a block with `imports` is read beside. */
function shopManifests() {
  const names = filesIn('test/bench/shop', /package\.json$/).map((file) => [
    path.relative('test/bench/shop', file),
    read(file),
  ]);
  return { ...Object.fromEntries(names), 'compose.yaml': read('test/bench/shop/docker-compose.yml') };
}

/** A first line such as `# api/swage.yaml` names a block, so that others on its page can link to it. */
function yamlBlocksOf(page: string) {
  return [...read(page).matchAll(FENCE)]
    .filter(([, language]) => language === 'yaml')
    .map(([, , text = '']) => ({ text, name: /^# (\S+\.ya?ml)\n/.exec(text)?.[1] }));
}

/** What follows `swage` in shell blocks and in code spans. */
function commandLinesOf(markdown: string): string[] {
  const lines = [...markdown.matchAll(FENCE)]
    .filter(([, language]) => language === 'sh' || language === 'console')
    .flatMap(([, , text = '']) => text.replaceAll('\\\n', ' ').split('\n'));
  const spans = [...markdown.replace(FENCE, '').matchAll(/`([^`]+)`/g)].map(([, text = '']) => text);
  return [...lines, ...spans]
    .flatMap((line) => line.replace(/(^|\s)#.*/, '').split(/&&|;| \| | > /))
    .flatMap((line) => /^\s*(?:\$ )?(?:\w+=\S* )*(?:npx )?swage\s+(.+)/s.exec(line)?.[1]?.trim() ?? []);
}

const program = new Command('swage');
// Importing main.ts would run the program, so the global flags are read from its text.
for (const [, flags = ''] of read('daemon/cli/main.ts').matchAll(/\.option\(\s*'([^']+)'/g)) program.option(flags);
program.version('0').option('-h, --help');
for (const add of [addRunCommands, addOtherCommands]) add(program, {} as Context);

/** A first word that is no command is a task, and must be one that an example declares. */
const TASKS = new Set(
  [
    JSON.stringify({ tasks: JSON.parse(read('test/bench/shop/package.json')).scripts }),
    ...PAGES.flatMap(yamlBlocksOf).map(({ text }) => text),
    ...filesIn('examples', /swage\.yaml$/).map(read),
  ].flatMap((text) => Object.keys(parse(text)?.tasks ?? {})),
);

function mistakesIn(line: string): string[] {
  const words = (line.replace(/[[\]]/g, '').split(/\s--(?:\s|$)/)[0] ?? '').split(/\s+/);
  const below = (parent: Command, word: string) =>
    parent.commands.find((each) => [each.name(), ...each.aliases()].includes(word));
  const mistakes: string[] = [];
  let command = program;
  for (let word = words.shift(); word; word = words.shift()) {
    if (word.startsWith('-')) {
      const [flag, value] = word.split('=');
      const owner = command === program ? below(program, 'run') : command;
      const options = [...program.options, ...(owner?.options ?? [])];
      const option = options.find(({ short, long }) => flag === short || flag === long);
      if (!option) mistakes.push(`no flag ${flag}`);
      else if (option.required && value === undefined) words.shift();
    } else if (command.commands.length) {
      const isTask = command === program && (/^[<…]/.test(word) || TASKS.has(word.split(':').at(-1) ?? ''));
      const next = below(command, word) ?? (isTask ? below(program, 'run') : undefined);
      if (!next) return [...mistakes, `no command ${word}`];
      command = next;
    }
  }
  return mistakes;
}

describe.each(PAGES)('%s', (page) => {
  it('shows YAML that loads', () => {
    const blocks = yamlBlocksOf(page);
    const named = Object.fromEntries(blocks.flatMap(({ name, text }) => (name ? [[name, text]] : [])));
    for (const { name = 'swage.yaml', text } of blocks) {
      const content = parse(text);
      if (name.endsWith('settings.yaml')) expect(settings.safeParse(content).error).toBeUndefined();
      if (!Object.keys(content).some((key) => key in buildFile.shape)) continue;
      const folder = tempFolder();
      const shop = content.imports ? shopManifests() : {};
      writeFiles(folder, { ...shop, ...named, [name]: text });
      // Variables and repositories are a run's concern; the file loads.
      const problems = analysisOf(path.join(folder, name))
        .diagnostics()
        .filter(({ severity, code }) =>
          severity === 'error' ? !['unset-variable', 'not-fetched'].includes(code) : code === 'unknown-key',
        );
      expect(problems.map(formatDiagnostic), text).toEqual([]);
    }
  });

  it('shows JSON that parses, with task keys that the extension knows', () => {
    const known = [
      'label',
      'type',
      'problemMatcher',
      'group',
      ...Object.keys(manifest.contributes.taskDefinitions[0].properties),
    ];
    for (const [, language, text = ''] of read(page).matchAll(FENCE)) {
      const tasks = language === 'json' ? (JSON.parse(text).tasks ?? []) : [];
      expect(known).toEqual(expect.arrayContaining(tasks.flatMap(Object.keys)));
    }
  });

  it('links to files and headings that exist', () => {
    const anchorsOf = (file: string) =>
      [...read(file).matchAll(/^#+ (.*)/gm)].map(([, title]) =>
        title
          .toLowerCase()
          .replace(/[^\w -]/g, '')
          .replaceAll(' ', '-'),
      );
    const broken = [...read(page).matchAll(/\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)/g)].filter(([, target, anchor]) => {
      const file = target ? path.join(path.dirname(page), target) : page;
      return !fs.existsSync(path.join(ROOT, file)) || (anchor && !anchorsOf(file).includes(anchor));
    });
    expect(broken.map(([link]) => link)).toEqual([]);
  });

  it('shows real commands and flags', () => {
    const lines = commandLinesOf(read(page));
    expect(lines.flatMap((line) => mistakesIn(line).map((mistake) => `swage ${line}: ${mistake}`))).toEqual([]);
  });
});

it('notices a wrong command, subcommand or flag', () => {
  const page = '`swage lst`, `swage cache purge`\n```sh\nnpm ci && npx swage --file x ls --watch # list\n```\n';
  expect(commandLinesOf(page).flatMap(mistakesIn)).toEqual(['no flag --watch', 'no command lst', 'no command purge']);
});
