import * as vscode from 'vscode';
import { asText } from '../../schema/editor-text';
import { messageOf } from '../../schema/errors';
import { SANDBOX_NAME, type SandboxChange } from '../../schema/sandboxes';
import { plural } from '../../schema/units';
import type { Project } from '../project';
import { describeSandboxChange, freeNameFor, sandboxLookOf } from '../views/sandbox-looks';
import type { CommandArgs } from '../views/tree';
import type { Commands, Parts } from './parts';
import { Dismissed, pick, projectOf, workOf } from './pickers';
import { cancellable } from './progress';
import { saveBeforeRun } from './run-commands';

const MOST_LISTED = 10;

export function sandboxCommands({ projects, terminals, sandboxesView }: Parts): Commands {
  const withSandbox =
    (placeHolder: string, action: (project: Project, name: string) => Promise<unknown>) =>
    async (args: CommandArgs) => {
      const project = await projectOf(projects, args);
      await action(project, args.sandbox ?? (await pickSandbox(project, placeHolder)));
    };

  return {
    async createSandbox(args) {
      const { project, name: task } = await workOf(projects, args, 'task', 'Create a sandbox from a task');
      const caller = project.caller();
      const hasImage = project.listing?.tasks.some(({ name, image }) => name === task && image);
      const image = hasImage ? undefined : await askImage(task);
      const name = await askName(project, task);
      await saveBeforeRun();
      void vscode.commands.executeCommand('swage.sandboxes.focus', { preserveFocus: true });
      const { notes } = await cancellable(project, `Creating the sandbox ${name}`, (connection) =>
        connection.call('sandbox.create', { caller, name, task, image }),
      );
      terminals.openSandbox(project, name);
      if (notes.length) tell(`Created ${name}`, notes);
    },
    sandboxShell: withSandbox('Open a terminal in a sandbox', async (project, name) =>
      terminals.openSandbox(project, name),
    ),
    showSandboxChanges: withSandbox("Show a sandbox's changes", async (project, name) => {
      const changes = await changesOf(project, name);
      if (changes.length) await sandboxesView.diffs.show(project, name, changes);
      else tell(`${name} has no changes`);
    }),
    applySandbox: withSandbox("Apply a sandbox's changes", async (project, name) => {
      const changes = await changesOf(project, name);
      if (!changes.length) return tell(`${name} has no changes`);
      const paths = await confirmApply(project, name, changes);
      const { applied, notes } = await inView(() =>
        project.call('sandbox.apply', { caller: project.caller(), name, paths }),
      );
      tell(`Applied ${plural(applied.length, 'change')} of ${name}`, notes);
    }),
    removeSandbox: withSandbox('Remove a sandbox', async (project, name) => {
      const force = await confirmRemoval(project, name);
      const { saved } = await inView(() => project.call('sandbox.remove', { caller: project.caller(), name, force }));
      if (saved) void offerPatch(name, saved);
    }),
  };
}

async function pickSandbox(project: Project, placeHolder: string): Promise<string> {
  const { sandboxes } = await project.call('sandbox.list', { caller: project.caller() });
  if (!sandboxes.length) throw new Error('There is no sandbox. Create one from a task.');
  const items = sandboxes.map((each) => ({
    label: each.name,
    description: sandboxLookOf(each).text,
    value: each.name,
  }));
  return pick(items, placeHolder);
}

function askImage(task: string): Promise<string> {
  return ask({
    prompt: asText(`${task} runs on the host, so its sandbox needs an image`),
    placeHolder: 'node:22',
    validateInput: (text) => (/^\S+$/.test(text) ? undefined : 'Name an image, such as node:22.'),
  });
}

async function askName(project: Project, task: string): Promise<string> {
  const { sandboxes } = await project.call('sandbox.list', { caller: project.passiveCaller });
  const taken = sandboxes.map(({ name }) => name);
  return ask({
    prompt: 'Name the sandbox',
    value: freeNameFor(task, taken),
    validateInput(text) {
      if (taken.includes(text)) return 'Another sandbox has that name.';
      return SANDBOX_NAME.test(text)
        ? undefined
        : 'Use up to 40 letters, digits, dots, dashes and underscores, with a letter or digit first.';
    },
  });
}

async function ask(options: vscode.InputBoxOptions): Promise<string> {
  const answer = await vscode.window.showInputBox({ ...options, ignoreFocusOut: true });
  if (answer === undefined) throw new Dismissed();
  return answer;
}

async function changesOf(project: Project, name: string): Promise<SandboxChange[]> {
  return (await inView(() => project.call('sandbox.changes', { caller: project.caller(), name }))).changes;
}

/** Gives the paths that the user has agreed to, since an agent may be changing more of them meanwhile. */
async function confirmApply(project: Project, name: string, found: SandboxChange[]): Promise<string[]> {
  // The daemon sees only what is on the disk.
  const unsaved = new Set(vscode.workspace.textDocuments.filter(({ isDirty }) => isDirty).map(({ uri }) => uri.fsPath));
  const changes = found.map((change) =>
    unsaved.has(project.uriOf(change.path).fsPath) ? { ...change, conflict: 'it has unsaved edits' } : change,
  );
  const refused = changes.filter(({ conflict }) => conflict);
  const free = changes.filter(({ conflict }) => !conflict);
  if (!free.length) throw new Error(`Nothing of ${name} can be applied. ${listOf(refused).replaceAll('\n', '; ')}`);
  const question = `Apply ${plural(free.length, 'change')} of ${name} to the workspace?`;
  const detail = listOf(free) + (refused.length ? `\n\nThese stay in the sandbox:\n${listOf(refused)}` : '');
  await confirm(question, detail, 'Apply');
  return free.map(({ path }) => path);
}

/** Gives whether it takes force. */
async function confirmRemoval(project: Project, name: string): Promise<boolean> {
  const changes = await changesOf(project, name).catch(messageOf);
  if (typeof changes === 'string') await confirm(`Remove ${name}, whose changes cannot be read?`, changes, 'Remove');
  else if (changes.length)
    await confirm(
      `Remove ${name}, with ${plural(changes.length, 'change')} that you have not applied?`,
      `${listOf(changes)}\n\nThey are saved as a patch.`,
      'Remove',
    );
  return typeof changes === 'string' || changes.length > 0;
}

async function confirm(question: string, detail: string, action: string): Promise<void> {
  if (!(await vscode.window.showWarningMessage(question, { modal: true, detail: asText(detail) }, action)))
    throw new Dismissed();
}

function listOf(changes: SandboxChange[]): string {
  const lines = changes.slice(0, MOST_LISTED).map((change) => `${change.path}: ${describeSandboxChange(change)}`);
  return [...lines, changes.length > MOST_LISTED ? `and ${changes.length - MOST_LISTED} more` : []].flat().join('\n');
}

async function offerPatch(name: string, file: string): Promise<void> {
  if (await vscode.window.showInformationMessage(asText(`The changes of ${name} are saved in ${file}.`), 'Open'))
    await vscode.window.showTextDocument(vscode.Uri.file(file));
}

function tell(news: string, notes: string[] = []): void {
  void vscode.window.showInformationMessage(asText(`${[news, ...notes].join('; ')}.`));
}

async function inView<T>(action: () => Promise<T>): Promise<T> {
  return vscode.window.withProgress({ location: { viewId: 'swage.sandboxes' } }, action);
}
